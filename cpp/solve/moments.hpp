// J'J and J'e without J.
//
// The entry of J'J for weight (i, j) of one layer and (p, q) of another is the sum over rows of
// (a_i a_p) * (the sum over outputs of delta_j delta_q): a product of an input pair and a unit
// pair. Within a layer both pairs are symmetric, which halves the work, and the outputs are summed
// before the long sum over rows, so several cost little more than one.
#pragma once

#include "linalg/cholesky.hpp"
#include "solve/evaluator.hpp"

namespace manyfit::MANYFIT_PRECISION {

class Moments {
 public:
  Moments(const Shape& shape, int members)
      : shape_(shape),
        source_(packed_size(shape.weights), 0),
        table_(members * table_size()),
        panels_(members * (kPanel + kTileCols)) {
    for (int l = 0; l < shape.depth(); ++l) plan_gradient(l);
    for (int l = 0; l < shape.depth(); ++l) {
      for (int m = 0; m <= l; ++m) plan_curvature(l, m);
    }
  }

  // The room for all sums, and for those of J'e, which come first.
  Index size() const { return round_up(size_ + kLanes - 1, kLanes); }
  Index gradient_size() const { return shape_.weights + kLanes; }

  // For each place of a packed system with J'e as its right-hand side, the sum that belongs there.
  Sources take_sources() { return std::move(source_); }

  // Adds a block of rows to `sums`: all of them, or only those of J'e.
  MANYFIT_KERNEL void add(int member, const Factors& factors, bool all, Real* sums) {
    const Pack** table = &table_[member * table_size()];
    fill_table(factors, table);
    Line* panel = &panels_[member * (kPanel + kTileCols)];
    Line* strip = panel + kPanel;
    for (const Product& product : products_) {
      if (!all && product.first > shape_.weights) break;
      const Index lefts = product.left.size(), rights = product.right.size();
      for (Index r = 0; r < lefts; r += kPanel) {
        const Term* left = &product.left[r];
        const int rows = static_cast<int>(std::min<Index>(kPanel, lefts - r));
        const bool stored =
            rights > kMostStripsUnstored * product.width || left->count > kMostOutputsUnstored;
        if (stored) form(left, rows, table, factors.packs, panel);
        for (Index c = 0; c < rights; c += product.width) {
          const int cols = static_cast<int>(std::min(product.width, rights - c));
          form(&product.right[c], cols, table, factors.packs, strip);
          with_size<kTileCols>(cols, [&](auto size) {
            add_strip<decltype(size)::value>(left, rows, stored ? panel : nullptr, table, strip,
                                             factors.packs,
                                             sums + product.first + c * lefts + r * cols);
          });
        }
      }
    }
  }

 private:
  // Terms of the longer side taken at a time. They stay in L2, and a strip of the shorter in L1.
  static constexpr int kPanel = 120;
  // For so few strips and outputs, multiplying a term's lines anew each time is cheaper than
  // storing it.
  static constexpr int kMostStripsUnstored = 3, kMostOutputsUnstored = 2;
  static constexpr int kOne = 0;

  // Line u of the table times line v, summed over `count` outputs.
  struct Term {
    int u, v, count;
  };
  using Terms = std::vector<Term>;

  // Every left term times every right term. The right side is the shorter, cut into strips of
  // `width`; the sums lie strip by strip, each in row-major order.
  struct Product {
    Terms left, right;
    Index first, width;
    bool units_left;

    std::int32_t at(Index unit_term, Index input_term) const {
      const Index r = units_left ? unit_term : input_term, c = units_left ? input_term : unit_term;
      const Index strip = c - c % width, cols = std::min<Index>(width, right.size() - strip);
      return static_cast<std::int32_t>(first + strip * left.size() + r * cols + c - strip);
    }
  };

  // The table lists ones, the inputs, the units, then the lines of Factors::deltas.
  int input(const Layer& layer, int i) const {
    return i == layer.inputs ? kOne : 1 + shape_.inputs + layer.first_unit - layer.inputs + i;
  }
  int delta(int unit) const { return 1 + shape_.inputs + shape_.units + unit; }
  int residual() const { return delta(shape_.units); }
  int output_stride() const { return shape_.units + 1; }
  Index packs_per_output() const { return output_stride() * Index{sizeof(Line) / sizeof(Pack)}; }
  Index table_size() const { return delta(shape_.outputs * output_stride()); }

  void fill_table(const Factors& factors, const Pack** table) const {
    const auto list = [&](const Line* lines, int count) {
      for (int i = 0; i < count; ++i) *table++ = lines[i].at;
    };
    list(&ones(), 1);
    list(factors.x, shape_.inputs);
    list(factors.units, shape_.units);
    list(factors.deltas, shape_.outputs * output_stride());
  }

  // A unit's deltas times `other`, summed over the outputs that the unit reaches.
  Term over_outputs(int unit, int other) const {
    const int output = unit - shape_.last().first_unit;
    if (output < 0) return {delta(unit), other, shape_.outputs};
    return {delta(unit) + output * output_stride(), other + output * output_stride(), 1};
  }

  // Calls use(value), where value(u, v) sums the products for `count` outputs from those Packs on.
  template <class Use>
  MANYFIT_INLINE void with_sum(int count, Use&& use) const {
    const Index stride = packs_per_output();
    with_size<kMostOutputsUnstored>(count, [&](auto outputs) {
      use([stride](const Pack* u, const Pack* v) {
        if constexpr (decltype(outputs)::value == 1) return *u * *v;
        return add_product(*u * *v, u[stride], v[stride]);
      });
    });
  }

  void form(const Term* terms, int count, const Pack* const* table, int packs, Line* lines) const {
    with_sum(terms[0].count, [&](auto value) {
      for (int t = 0; t < count; ++t) {
        const Pack *u = table[terms[t].u], *v = table[terms[t].v];
        Pack* out = lines[t].at;
        for (int n = 0; n < packs; ++n) out[n] = value(u + n, v + n);
        for (int k = kMostOutputsUnstored; k < terms[t].count; ++k) {
          const Index at = k * packs_per_output();
          for (int n = 0; n < packs; ++n) out[n] = add_product(out[n], u[at + n], v[at + n]);
        }
      }
    });
  }

  // The left terms, from `panel` or else formed in registers, times a strip of C lines.
  template <int C>
  MANYFIT_KERNEL void add_strip(const Term* left, int lefts, const Line* panel,
                                const Pack* const* table, const Line* strip, int packs,
                                Real* out) const {
    constexpr int kRows = std::min(4, kTileRows * kTileCols / C);  // more would run out of pointers
    const auto each_tile = [&](auto&& line_of) {
      for (int first = 0; first < lefts; first += kRows) {
        with_size<kRows>(lefts - first, [&](auto rows) {
          constexpr int R = decltype(rows)::value;
          const auto right = [&](int c, int n) { return strip[c].at[n]; };
          auto tile = dot_tile<R, C>(line_of(first, rows), right, packs);
          add_totals<R * C>([&](int i) { return tile.at[i / C][i % C]; }, out + first * C);
        });
      }
    };
    if (panel) {
      return each_tile([&](int first, auto) {
        return [lines = panel + first](int r, int n) { return lines[r].at[n]; };
      });
    }
    with_sum(left[0].count, [&](auto value) {
      each_tile([&](int first, auto rows) {
        std::array<const Pack*, decltype(rows)::value> u, v;
        repeat<decltype(rows)::value>(
            [&](int r) { u[r] = table[left[first + r].u], v[r] = table[left[first + r].v]; });
        return [=](int r, int n) { return value(u[r] + n, v[r] + n); };
      });
    });
  }

  const Product& plan(Terms units, Terms inputs) {
    const bool units_left = units.size() > inputs.size();
    if (!units_left) units.swap(inputs);
    const Index first = size_, rights = inputs.size();
    const Index width = ceil_div(rights, ceil_div(rights, kTileCols));
    size_ += units.size() * rights;
    return products_.emplace_back(
        Product{std::move(units), std::move(inputs), first, width, units_left});
  }

  // Lists make(a, b) for a < as and b < bs, or only for b <= a. Fills place[a * bs + b].
  template <class Make>
  static Terms pairs(int as, int bs, bool symmetric, std::vector<int>& place, Make&& make) {
    Terms terms;
    place.assign(Index{as} * bs, -1);
    for (int a = 0; a < as; ++a) {
      for (int b = 0; b < (symmetric ? a + 1 : bs); ++b) {
        const Term term = make(a, b);
        if (term.count == 0) continue;
        place[a * bs + b] = static_cast<int>(terms.size());
        if (symmetric) place[b * bs + a] = place[a * bs + b];
        terms.push_back(term);
      }
    }
    return terms;
  }

  void plan_curvature(int l, int m) {
    const Layer &high = shape_.layers[l], &low = shape_.layers[m];
    std::vector<int> unit_pair, input_pair;
    Terms units = pairs(high.units, low.units, l == m, unit_pair, [&](int j, int q) {
      const bool apart = m == shape_.depth() - 1 && j != q;  // Two outputs share no residual.
      return apart ? Term{} : over_outputs(high.first_unit + j, delta(low.first_unit + q));
    });
    Terms inputs = pairs(high.inputs + 1, low.inputs + 1, l == m, input_pair,
                         [&](int i, int p) { return Term{input(high, i), input(low, p), 1}; });
    const Product& product = plan(std::move(units), std::move(inputs));
    for (Index i = 0, row = high.first_weight; i <= high.inputs; ++i) {
      for (Index j = 0; j < high.units; ++j, ++row) {
        std::int32_t* source = &source_[packed_at(row, 0)];
        for (Index p = 0, col = low.first_weight; p <= low.inputs; ++p) {
          for (Index q = 0; q < low.units && col <= row; ++q, ++col) {
            const int unit = unit_pair[j * low.units + q];
            if (unit < 0) continue;
            source[col * kStrip] = product.at(unit, input_pair[i * (low.inputs + 1) + p]);
          }
        }
      }
    }
  }

  void plan_gradient(int l) {
    const Layer& layer = shape_.layers[l];
    Terms units, inputs;
    for (int j = 0; j < layer.units; ++j) {
      units.push_back(over_outputs(layer.first_unit + j, residual()));
    }
    for (int i = 0; i <= layer.inputs; ++i) inputs.push_back({input(layer, i), kOne, 1});
    const Product& product = plan(std::move(units), std::move(inputs));
    for (Index i = 0, col = layer.first_weight; i <= layer.inputs; ++i) {
      for (Index j = 0; j < layer.units; ++j) {
        source_[packed_at(shape_.weights, col++)] = product.at(j, i);
      }
    }
  }

  const Shape& shape_;
  std::vector<Product> products_;
  Index size_ = 1;  // The first sum stays zero, for entries that no product fills.
  Sources source_;
  std::vector<const Pack*> table_;
  Buffer<Line> panels_;
};

}  // namespace manyfit::MANYFIT_PRECISION
