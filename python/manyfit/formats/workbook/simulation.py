"""The sheets of a dynamic model: a free simulation of the inputs that the user types."""

from dataclasses import replace
from typing import Any

import numpy as np
from xlsxwriter.utility import xl_col_to_name, xl_rowcol_to_cell

from manyfit import backends
from manyfit.arrays import Floats
from manyfit.data.records import Records
from manyfit.formats.ports import Ports
from manyfit.formats.workbook.front import Front, area, cell, labelled, typical_row
from manyfit.formats.workbook.steps import Blocks, check_formula, check_value
from manyfit.model.dynamic import DynamicModel
from manyfit.model.fences import fences
from manyfit.model.forecast import Forecast
from manyfit.model.horizons import disagreement
from manyfit.model.narx import HIGH, LOW, trimmed
from manyfit.words import listing, percent

_ROWS, _STEP_AT = 200, 20
_MOST_UNITS = 50  # Excel limits the length of a formula.


def add_simulation(book: Any, model: DynamicModel, ports: Ports) -> None:
    if not ports.inputs:
        raise ValueError("A workbook simulates changes of the inputs, and this model has none.")
    if model.function.hidden > _MOST_UNITS:
        raise ValueError(f"A workbook can simulate at most {_MOST_UNITS} hidden units.")
    sheet, narx = book.add_worksheet("Simulation"), model.function
    misses = model.training.y - model.simulated  # Its error is that of a free simulation.
    ports = replace(ports, errors=np.sqrt(np.nanmean(misses**2, axis=0)))
    front, rows = Front(book, ports), _example(model, ports)
    heads = ["Row", *map(labelled, ports.inputs)]
    ends = [f"{percent(ports.coverage or 0)} {end}" for end in ("low", "high")]
    heads += [text for port in ports.outputs for text in (labelled(port), *ends)]
    advice = (
        "Type an input where it changes: a blank keeps the value above. The process begins "
        f"{'at rest' if narx.warm_up else 'as the batches did'}, and no measurement corrects it."
    )
    widths = [6] + [min(max(len(text) + 2, 10), 24) for text in heads[1:]] + [30]
    title = f"Simulation of {listing(model.schema.output_names, 4)}"
    top = front.heading(sheet, title, advice, widths) + 1
    front.titles(sheet, top - 1, [*heads, "Check"], range(len(heads)))
    sheet.write_column(top, 0, range(1, _ROWS + 1))
    for i, values in enumerate(zip(*rows, strict=True)):
        changes = [None if t and v == values[t - 1] else v for t, v in enumerate(values)]
        front.entries(sheet, top, 1 + i, i, changes)
    steps, blocks = book.add_worksheet("Steps"), Blocks(book.add_worksheet("Weights"))
    u = np.array(list(map(front.numbered, rows)))
    given = _inputs(
        front,
        steps,
        model,
        u,
        [[cell(sheet, top + t, 1 + i) for i in range(len(rows[0]))] for t in range(_ROWS)],
    )
    each = _members(steps, blocks, model, u, given)
    _answers(front, sheet, steps, model, top, u, each, given)
    limits, ball = fences(model), model.domain.ball
    check = check_formula(blocks, limits, ball, "TRANSPOSE(\0)")
    for t, x in enumerate(u):
        now = area(steps, narx.warm_up + t, given - 1 - len(x), 1, len(x))
        text = f'{{=IF(COUNT({now})={len(x)},{check.replace("\0", now)},"check the inputs")}}'
        sheet.write_array_formula(
            top + t,
            len(heads),
            top + t,
            len(heads),
            text,
            front.check,
            check_value(limits, ball, x),
        )
    front.redden(sheet, top, len(heads), _ROWS)
    sheet.freeze_panes(top, 1)
    _charts(front, sheet, top, len(heads) + 1)


def _example(model: DynamicModel, ports: Ports) -> list[list[Any]]:
    """A step of the first input that is a number."""
    before = typical_row(model, ports)
    after = list(before)
    for i, port in enumerate(ports.inputs):
        if (
            port.limits
            and not model.schema.relations
            and model.schema.inputs[i].kind != "two-valued"
        ):
            after[i] = float(f"{before[i] + (port.limits[1] - before[i]) / 3:.4g}")
            break
    return [before] * _STEP_AT + [after] * (_ROWS - _STEP_AT)


def _inputs(
    front: Front, steps: Any, model: DynamicModel, u: Floats, typed: list[list[str]]
) -> int:
    """Each row of the sheet begins with its past features, the oldest first, its own, and a 1. The
    warm-up's rows come first. Returns the number of these columns."""
    narx, count = model.function, len(u.T)
    own = narx.input_lags * count
    for row in range(narx.warm_up + _ROWS):
        t = max(row - narx.warm_up, 0)
        for f, feature in enumerate(front.ports.features):
            entry, usual = typed[t][feature.input], model.schema.features[f].fill
            above = xl_rowcol_to_cell(row - 1, own + f) if t else repr(usual)
            formula = front.value(feature, entry, above)
            if not np.isnan(feature.level):
                is_known = f"SUMPRODUCT(1*(TRIM({entry})={front.levels_of(feature.input)}))>0"
                formula = f'IF(TRIM({entry})="",{above},IF({is_known},{formula},""))'
            steps.write_formula(row, own + f, f"={formula}", None, u[t, f])
            for lag in range(1, narx.input_lags + 1):
                source = xl_rowcol_to_cell(max(row - lag, 0), own + f)
                steps.write_formula(
                    row, own - lag * count + f, f"={source}", None, u[max(t - lag, 0), f]
                )
        steps.write_number(row, own + count, 1)
    return own + count + 1


def _members(steps: Any, blocks: Blocks, model: DynamicModel, u: Floats, given: int) -> Floats:
    """Then come all members' values of each output, and then each member's past outputs. Returns
    the former after the warm-up, (members, rows, outputs)."""
    narx = model.function
    members, outputs, fed = len(narx.weights), narx.outputs, narx.lags * narx.outputs
    held = np.vstack([np.tile(u[0], (narx.warm_up, 1)), u])
    records = Records.of(held, np.full((len(held), outputs), np.nan), u[0], None)
    paths = replace(narx, warm_up=0).paths(records, backends.load())
    for m, (first, onward, line) in enumerate(zip(*narx.blocks, strict=True)):
        past = given + members * outputs + m * fed
        # LibreOffice computes like relative formulas as a group, and fails where groups interlock.
        reads = [
            f"${xl_col_to_name(at)}$\0:${xl_col_to_name(at + count - 1)}$\0"
            for at, count in ((past, fed), (0, given))
        ]
        sums = [
            "+".join(
                f"SUMPRODUCT({cells},{blocks.whole(part[None])})"
                for cells, part in zip(reads, np.split(weights, [fed]), strict=True)
            )
            for weights in np.hstack([line, first]).T
        ]
        for o, (low, high) in enumerate(narx.rule[[LOW, HIGH]].T.tolist()):
            units = zip(onward[:, o].tolist(), sums[outputs:], strict=True)
            bent = "".join(f"{v:+}*TANH({z})" for v, z in units if v)
            text = f"=MEDIAN({low!r},{high!r},{sums[o]}{bent})"
            column, values = given + o * members + m, paths[m, :, o].tolist()
            steps.write_number(0, column, values[0])
            for row in range(1, len(held)):
                steps.write_formula(
                    row, column, text.replace("\0", str(row + 1)), None, values[row]
                )
                for lag in range(narx.lags):
                    before = max(row - 1 - lag, 0)
                    source = f"={xl_rowcol_to_cell(before, column, True, True)}"
                    steps.write_formula(row, past + lag * outputs + o, source, None, values[before])
    return paths[:, narx.warm_up :]


def _answers(
    front: Front,
    sheet: Any,
    steps: Any,
    model: DynamicModel,
    top: int,
    u: Floats,
    each: Floats,
    given: int,
) -> None:
    narx, horizons, members = model.function, model.horizons, len(each)
    records = Records.of(u, np.full(each.shape[1:], np.nan), u[0], None)
    least, widths = (
        horizons.along(records, narx.lags, narx.delay, own)
        for own in (0 * each[0], disagreement(each))
    )
    forecast = Forecast(narx.joined(each), widths, widths, horizons.tails, narx.bounds)
    coverage = front.ports.coverage or 0
    values, factors = (
        (forecast.mean, *forecast.interval(coverage)),
        horizons.tails.factors(np.array([coverage]))[0],
    )

    for o, (low, high) in enumerate(narx.finite_bounds.T.tolist()):
        column, styles = (
            1 + len(front.ports.inputs) + 3 * o,
            [front.answer(o, not k) for k in range(3)],
        )
        for t in range(_ROWS):
            own = area(steps, narx.warm_up + t, given + o * members, 1, members)
            usual = float(horizons.usual_variance[o])
            spread = f"((QUARTILE({own},3)-QUARTILE({own},1))/1.35)^2-{usual!r}"
            reach = f"{factors[o].item()!r}*SQRT({least[t, o].item() ** 2!r}+MAX({spread},0))"
            mean = xl_rowcol_to_cell(top + t, column)
            middle = f"TRIMMEAN({own},{(2 * trimmed(members) + 0.5) / members!r})"
            for k, inner in enumerate((middle, f"{mean}-{reach}", f"{mean}+{reach}")):
                formula = f'=IFERROR(MEDIAN({low!r},{high!r},{inner}),"")'
                sheet.write_formula(top + t, column + k, formula, styles[k], values[k][t, o])


def _charts(front: Front, sheet: Any, top: int, beside: int) -> None:
    for o in range(len(front.ports.outputs)):
        chart, column = (
            front.book.add_chart({"type": "scatter", "subtype": "straight"}),
            1 + len(front.ports.inputs) + 3 * o,
        )
        for k in range(3):
            line = {
                "color": "#0072b2",
                "width": 0.75 if k else 2,
                "dash_type": "dash" if k else "solid",
            }
            rows, values = ([sheet.name, top, at, top + _ROWS - 1, at] for at in (0, column + k))
            chart.add_series({"categories": rows, "values": values, "line": line})
        chart.set_title({"name": [sheet.name, top - 1, column], "name_font": {"size": 11}})
        chart.set_x_axis({"name": "Row", "max": _ROWS, "label_position": "low"})
        chart.set_y_axis({"major_gridlines": {"visible": True, "line": {"color": "#e4e4e4"}}})
        chart.set_legend({"none": True})
        sheet.insert_chart(top + 15 * o, beside, chart)
