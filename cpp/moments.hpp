// J'J and J'e without J.
//
// The entry of J'J for weight (i, j) of one layer and (p, q) of another is the sum over rows of
// (a_i a_p) * (the sum over outputs of delta_j delta_q): a product of an input pair and a unit
// pair. Within a layer both pairs are symmetric, which halves the work, and the outputs are summed
// before the long sum over rows, so several cost little more than one.
#pragma once

#include "cholesky.hpp"
#include "evaluator.hpp"

namespace manyfit {

class Moments {
 public:
  Moments(const Shape& shape, int members)
      : shape_(shape),
        source_(packed_size(shape.weights), 0),
        table_(members * table_size()),
        panels_(members * (kPanel + kTileCols)) {
    for (int l = 0; l < shape.depth(); ++l) {
      for (int m = 0; m <= l; ++m) plan_curvature(l, m);
      plan_gradient(l);
    }
  }

  Index size() const { return size_; }

  // Adds a block of rows to `sums`, which has size() entries.
  void add(int member, const Factors& factors, double* sums) {
    const Pack** table = &table_[member * table_size()];
    fill_table(factors, table);
    Line* panel = &panels_[member * (kPanel + kTileCols)];
    const Pack *left[kPanel], *right[kTileCols];
    for (const Product& product : products_) {
      const Index lefts = product.left.size(), rights = product.right.size();
      for (Index r = 0; r < lefts; r += kPanel) {
        const int rows = static_cast<int>(std::min<Index>(kPanel, lefts - r));
        form(&product.left[r], rows, table, factors.packs, panel, left);
        for (Index c = 0; c < rights; c += kTileCols) {
          const int cols = static_cast<int>(std::min<Index>(kTileCols, rights - c));
          form(&product.right[c], cols, table, factors.packs, panel + kPanel, right);
          add_dots(left, rows, right, cols, factors.packs,
                   sums + product.first + r * product.stride + c, product.stride);
        }
      }
    }
  }

  // Spreads the sums into a packed system, with J'e as its right-hand side.
  void assemble(const Vector& sums, Vector& system) const {
    for (Index i = 0; i < system.size(); ++i) system[i] = sums[source_[i]];
  }

 private:
  // Lines of the shorter side formed at a time: they stay in L2 while strips of the longer side are
  // formed in L1 and used at once.
  static constexpr int kPanel = 40 * kTileRows;
  static constexpr int kOne = 0;

  // The sum over k < count of line (u + k) times line (v + k), by their places in the table.
  struct Term {
    int u, v, count;
  };
  using Terms = std::vector<Term>;

  struct Product {
    Terms left, right;
    Index first, stride;
    bool units_left;

    std::int32_t at(Index unit_term, Index input_term) const {
      return static_cast<std::int32_t>(
          first + (units_left ? unit_term * stride + input_term : input_term * stride + unit_term));
    }
  };

  // The table lists ones, inputs, units, then each unit's deltas by output, then the residuals.
  int input(const Layer& layer, int i) const {
    return i == layer.inputs ? kOne : 1 + shape_.inputs + layer.first_unit - layer.inputs + i;
  }
  int delta(int unit) const { return 1 + shape_.inputs + shape_.units + unit * shape_.outputs; }
  int residual() const { return delta(shape_.units); }
  Index table_size() const { return residual() + shape_.outputs; }

  void fill_table(const Factors& factors, const Pack** table) const {
    *table++ = ones().at;
    for (int i = 0; i < shape_.inputs; ++i) *table++ = factors.x[i].at;
    for (int j = 0; j < shape_.units; ++j) *table++ = factors.units[j].at;
    for (int j = 0; j < shape_.units; ++j) {
      for (int o = 0; o < shape_.outputs; ++o) *table++ = factors.deltas[o * shape_.units + j].at;
    }
    for (int o = 0; o < shape_.outputs; ++o) *table++ = factors.residuals[o].at;
  }

  // A unit's deltas times `other`, summed over the outputs that the unit reaches.
  Term over_outputs(int unit, int other) const {
    const int output = unit - shape_.last().first_unit;
    if (output < 0) return {delta(unit), other, shape_.outputs};
    return {delta(unit) + output, other + output, 1};
  }

  static void form(const Term* terms, int count, const Pack* const* table, int packs, Line* panel,
                   const Pack** lines) {
    for (int t = 0; t < count; ++t) {
      const Term term = terms[t];
      if (term.u == kOne || term.v == kOne) {
        lines[t] = table[term.u + term.v];
        continue;
      }
      Pack* out = panel[t].at;
      const Pack *u = table[term.u], *v = table[term.v];
      for (int n = 0; n < packs; ++n) out[n] = u[n] * v[n];
      for (int k = 1; k < term.count; ++k) {
        u = table[term.u + k], v = table[term.v + k];
        for (int n = 0; n < packs; ++n) out[n] = add_product(out[n], u[n], v[n]);
      }
      lines[t] = out;
    }
  }

  const Product& plan(Terms units, Terms inputs) {
    const bool units_left = units.size() <= inputs.size();
    if (!units_left) units.swap(inputs);
    const Index first = size_, stride = round_up(inputs.size(), kLanes);
    size_ += stride * units.size();
    return products_.emplace_back(
        Product{std::move(units), std::move(inputs), first, stride, units_left});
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
  Index size_ = kLanes;  // The first sums stay zero, for entries that no product fills.
  std::vector<std::int32_t> source_;
  std::vector<const Pack*> table_;
  Buffer<Line> panels_;
};

}  // namespace manyfit
