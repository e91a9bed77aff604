// Users' text reaches the page only through textContent.
const data = JSON.parse(document.getElementById("program").textContent);
const POINTS = 21, WIDTH = 230, LEFT = 42, RIGHT = 8, TOP = 14, BOTTOM = 16;
const HEIGHT = data.outputs.length > 2 ? 96 : 140;
const unpack = (text, Kind = Float64Array) =>
  new Kind(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);
const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);

// The model. Each unit's weights are followed by its bias.
const steps = data.steps.map(([reads, at, weights, name]) => (
  { reads: Int32Array.from(reads), at, weights: unpack(weights), activate: ACTIVATIONS[name] }));
const values = new Float64Array(data.size), gathered = new Float64Array(data.size);

function predict(x) {
  values.set(x);
  for (const { reads, at, weights, activate } of steps) {
    const count = reads.length;
    for (let i = 0; i < count; ++i) gathered[i] = values[reads[i]];
    for (let first = 0, to = at; first < weights.length; first += count + 1) {
      let z = weights[first + count];
      for (let i = 0; i < count; ++i) z += gathered[i] * weights[first + i];
      values[to++] = activate(z);
    }
  }
  const [mean, low = mean, high = mean] = data.results.map((own) => own.map((at) => values[at]));
  return { mean, low, high };
}

// Where there are data, as `Domain` has it.
const views = data.views.map(([columns, matrix, points]) => (
  { columns, matrix: unpack(matrix), points: unpack(points, Float32Array), last: 0 }));

function isNear(view, x) {
  const { columns, matrix, points } = view, size = columns.length;
  const centred = columns.map((column) => even(column, x[column.f]) - column.centre);
  const placed = Float64Array.from(columns, (_, k) => dot(centred, matrix.subarray(k * size)));
  // The row that was near the last point is likely near this one.
  for (let n = 0, at = view.last; n < points.length; n += size, at = (at + size) % points.length) {
    let square = 0;
    for (let k = size - 1; k >= 0 && square <= 1; --k) square += (placed[k] - points[at + k]) ** 2;
    if (square <= 1) return (view.last = at), true;
  }
  return false;
}

function isOutside(x) {
  const [centre, scale] = data.ball;
  return x.some((value, f) => value < data.box[0][f] || value > data.box[1][f])
    || data.holes.some(([f, low, high]) => low < x[f] && x[f] < high)
    || data.relations.some((each) => Math.abs(dot(each.factors, x) - each.total) > each.leeway)
    || Math.hypot(...x.map((value, f) => (value - centre[f]) * scale[f])) > 1
    || !views.every((view) => isNear(view, x));
}

// Settings. The other parts of a mixture give way in proportion, within their ranges.
const ranges = [];
for (const input of data.inputs) ranges[input.features[0]] = input;

function balance(x, moved) {
  for (let sweep = 0, isOff = true; isOff && sweep < 400; ++sweep) {
    isOff = false;
    for (const { factors, total, leeway, mixture } of data.relations) {
      const miss = total - dot(factors, x);
      if (Math.abs(miss) <= 1e-11 * leeway) continue;
      const room = (f) => (miss * factors[f] > 0 ? ranges[f].high - x[f] : x[f] - ranges[f].low);
      const parts = [...factors.keys()].filter((f) => factors[f] && room(f) > 0);
      const others = parts.filter((f) => f !== moved), free = others.length ? others : parts;
      let shares = free.map((f) => (mixture ? Math.abs(x[f]) : (ranges[f].high - ranges[f].low) ** 2));
      if (!shares.some(Boolean)) shares = free.map(room);
      const sum = dot(shares, free.map((f) => factors[f] ** 2));
      free.forEach((f, k) => {
        const step = (miss * factors[f] * shares[k]) / sum;
        x[f] += Math.sign(step) * Math.min(Math.abs(step), room(f));
      });
      isOff ||= free.length > 0;
    }
  }
  return x;
}

function withValue(x, input, value) {
  const found = [...x];
  input.features.forEach((f, k) => (found[f] = input.levels.length ? Number(k === value) : value));
  return balance(found, input.features[0]);
}

const valueOf = (x, { features, levels }) =>
  levels.length ? features.findIndex((f) => x[f] === 1) : x[features[0]];
const isListed = (input) => input.levels.length > 0 || input.kind === "two-valued";

// The scale of `Ruler`, on which an input that spans decades has room for each.
const even = ({ low, knee }, value) => (knee ? Math.asinh((value - low) / knee) : value);
const raw = ({ low, knee }, place) => (knee ? low + knee * Math.sinh(place) : place);

function gridOf(input) {
  const { levels, kind, low, high, knee } = input, [first, last] = [even(input, low), even(input, high)];
  if (levels.length) return [...levels.keys()];
  const count = kind === "two-valued" ? 2 : kind === "whole" && !knee ? Math.min(POINTS, high - low + 1) : POINTS;
  return Array.from({ length: count }, (_, k) => (k + 1 < count ? raw(input, first + ((last - first) * k) / (count - 1)) : high));
}

// The page.
function add(parent, tag, attributes = {}, text = "") {
  const isDrawn = tag === "svg" || parent instanceof SVGElement;
  const child = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  child.textContent = text;
  return parent.appendChild(child);
}

function rounded(value, decimals) {
  const digits = decimals + 1 + Math.floor(Math.log10(Math.abs(value) || 1));
  if (decimals > 7 || decimals < -5) return value.toPrecision(Math.min(Math.max(digits, 1), 15));
  return (Math.round(value * 10 ** decimals) / 10 ** decimals + 0).toFixed(Math.max(decimals, 0));
}

const onScale = (value, span, digits) => Number(rounded(value, digits - Math.ceil(Math.log10(span || 1))));
const spanAt = ({ low, high, knee }, value) => (knee ? Math.hypot(value - low, knee) : high - low);
const brief = (value) =>
  (String(value).length > Math.max(6, value.toExponential().length) ? value.toExponential() : value);
const cut = (text, most) => (text.length > most ? text.slice(0, Math.max(most - 1, 1)) + "…" : text);
let settings = balance([...data.base], -1);

const readouts = data.outputs.map((output, o) => {
  const box = add(document.getElementById("readout"), "div");
  add(box, "div", {}, output.name);
  return [add(box, "output", { "data-output": o }), add(box, "span")];
});
const flag = add(document.getElementById("readout"), "div", { id: "flag", role: "status" });

function addChart(card, input, grid, output) {
  const svg = add(card, "svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": output.name });
  const frame = { x: LEFT, y: TOP, width: WIDTH - LEFT - RIGHT, height: HEIGHT - TOP - BOTTOM };
  add(svg, "rect", { class: "frame", ...frame });
  add(svg, "text", { x: LEFT, y: TOP - 3 }, cut(output.name, 32));
  const margin = isListed(input) ? (grid.at(-1) - grid[0]) / (grid.length - 1) / 2 : 0;
  const [first, last] = [even(input, grid[0]) - margin, even(input, grid.at(-1)) + margin];
  const across = (v) => LEFT + (frame.width * (even(input, v) - first)) / (last - first);
  for (const v of !isListed(input) ? [input.low, ...(input.knee ? [grid[(POINTS - 1) / 2]] : []), input.high] : grid.length > 8 ? [] : grid) {
    const anchor = isListed(input) ? "middle" : v === input.low ? "start" : v === input.high ? "end" : "middle";
    const text = input.levels.length ? cut(input.levels[v], Math.floor(32 / grid.length)) : brief(onScale(v, spanAt(input, v), 3));
    add(svg, "text", { x: across(v), y: HEIGHT - 4, "text-anchor": anchor }, text);
  }
  const [band, outside, inside] = ["band", "outside", "inside"].map((name) => add(svg, "path", { class: name }));
  const ends = [HEIGHT - BOTTOM, TOP + 8].map((y) => add(svg, "text", { x: LEFT - 3, y, "text-anchor": "end" }));
  return { across, band, outside, inside, ends, spot: add(svg, "circle", { r: 3.5 }) };
}

const cards = data.inputs.map((input, i) => {
  const card = add(document.getElementById("cards"), "div", { class: "card" }), grid = gridOf(input);
  const label = add(card, "label", {}, input.name + (input.unit ? ` (${input.unit})` : ""));
  const controls = [], limits = { min: input.low, max: input.high, step: input.kind === "whole" ? 1 : "any" };
  const slides = input.knee ? { min: 0, max: even(input, input.high), step: "any" } : limits;
  if (isListed(input)) {
    controls.push(add(label, "select", { "data-input": i }));
    for (const value of grid) add(controls[0], "option", { value }, input.levels[value] ?? value);
    add(card, "div", { class: "slider" });
  } else {
    controls.push(add(card, "input", { type: "range", class: "slider", "data-input": i, "aria-label": input.name, ...slides }));
    controls.push(add(label, "input", { type: "number", ...limits }));
  }
  for (const control of controls) {
    control.addEventListener("input", () => {
      if (control.value === "") return;
      let value = Number(control.value);
      if (control.type === "range" && input.knee) value = Math.min(raw(input, value), input.high);
      if (control.type === "range" && input.kind === "whole") value = Math.round(value);
      settings = withValue(settings, input, value);
      show(control);
    });
    control.addEventListener("change", () => control.type === "number" && showSettings());
  }
  return { input, grid, controls, charts: input.drawn ? data.outputs.map((each) => addChart(card, input, grid, each)) : [] };
});

function drawCurve(chart, card, points, o, up) {
  const place = (p, part) => `${chart.across(p.value).toFixed(1)} ${up(p[part][o]).toFixed(1)}`;
  let band = "", inside = "", outside = "";
  points.forEach((p, k) => {
    const next = points[k + 1];
    if (isListed(card.input)) {
      const bar = `M${place(p, "low")}L${place(p, "high")}M${place(p, "mean")}m-6 0h12`;
      p.isOutside ? (outside += bar) : (inside += bar);
    } else if (next && (p.isOutside || next.isOutside)) {
      outside += `M${place(p, "mean")}L${place(next, "mean")}`;
    } else if (next) {
      inside += `M${place(p, "mean")}L${place(next, "mean")}`;
      band += `M${place(p, "low")}L${place(next, "low")}L${place(next, "high")}L${place(p, "high")}Z`;
    }
  });
  for (const [name, path] of Object.entries({ band, inside, outside })) chart[name].setAttribute("d", path);
}

function showSettings(typing) {
  for (const { input, controls } of cards) {
    const value = valueOf(settings, input);
    controls[0].dataset.value = value;
    for (const control of controls.filter((each) => each !== typing))
      control.value = control.type === "number" ? onScale(value, spanAt(input, value), 5)
        : control.type === "range" ? even(input, value) : value;
  }
}

function show(typing) {
  const now = predict(settings), outside = isOutside(settings);
  const pair = data.untried.find((each) => each.every((f) => settings[f] === 1));
  flag.textContent = outside ? "Outside the data: do not rely on these values."
    : pair ? `${data.names[pair[0]]} was never tried with ${data.names[pair[1]]}.` : "Inside the data.";
  Object.assign(flag.dataset, { outside, warns: outside || Boolean(pair) });
  showSettings(typing?.type === "number" ? typing : null);
  const curves = cards.map(({ input, grid }) => (input.drawn ? grid : []).map((value) => {
    const x = withValue(settings, input, value);
    return { value: valueOf(x, input), isOutside: isOutside(x), ...predict(x) };
  }));
  data.outputs.forEach((output, o) => {
    const [mean, low, high] = [now.mean[o], now.low[o], now.high[o]];
    const [number, words] = readouts[o], text = (value) => rounded(value, output.decimals);
    number.textContent = text(mean);
    Object.assign(number.dataset, { value: mean, low, high });
    words.textContent = output.unit + (low < high ? ` (${text(low)} to ${text(high)})` : "");
    const reached = curves.flat().flatMap((p) => (p.isOutside ? [p.mean[o]] : [p.low[o], p.high[o]]));
    const ends = [Math.min(output.low, mean, ...reached), Math.max(output.high, mean, ...reached)];
    const up = (value) => HEIGHT - BOTTOM - ((HEIGHT - TOP - BOTTOM) * (value - ends[0])) / (ends[1] - ends[0] || 1);
    cards.forEach((card, i) => {
      const chart = card.charts[o];
      if (!chart) return;
      drawCurve(chart, card, curves[i], o, up);
      chart.ends.forEach((label, k) => (label.textContent = brief(onScale(ends[k], ends[1] - ends[0], 3))));
      chart.spot.setAttribute("cx", chart.across(valueOf(settings, card.input)));
      chart.spot.setAttribute("cy", up(mean));
    });
  });
}

show();
