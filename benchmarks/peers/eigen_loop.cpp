// trainlm's rule on Eigen's matrix kernels, one network at a time: the baseline of the targets.
// Nothing is allocated inside an epoch, tanh goes through the vectorised exp, and the smaller of
// the two systems is solved.
#include <Eigen/Dense>
#include <cstdint>
#include <vector>

using Eigen::Index;
using Real = REAL;  // from the command line
using Matrix = Eigen::MatrixX<Real>;
using Vector = Eigen::VectorX<Real>;
using RowMajor = Eigen::Map<const Eigen::Matrix<Real, -1, -1, Eigen::RowMajor>>;

namespace {

struct Model {
  std::vector<Index> sizes, first{0};
  std::vector<Matrix> values, deltas;  // rows x units; `values` ends in a column of ones
  Matrix targets;
  bool logistic;

  Index depth() const { return static_cast<Index>(sizes.size()) - 1; }
  RowMajor layer(const Vector& w, Index l) const {
    return {w.data() + first[l], sizes[l] + 1, sizes[l + 1]};
  }
  auto units(Index l) {
    return Eigen::Map<Eigen::ArrayX<Real>>(values[l].data(), targets.rows() * sizes[l]);
  }

  double residuals(const Vector& w, Vector& e) {
    for (Index l = 0; l < depth(); ++l) {
      values[l + 1].leftCols(sizes[l + 1]).noalias() = values[l] * layer(w, l);
      auto z = units(l + 1);
      if (logistic) {
        z = (1 + (-z).exp()).inverse();
      } else if (l + 1 < depth()) {
        z = 1 - 2 / (1 + (z + z).exp());
      }
    }
    e = Eigen::Map<Vector>(targets.data(), targets.size()) - units(depth()).matrix();
    return e.squaredNorm();
  }

  void differentiate(const Vector& w, Matrix& jacobian) {
    const Index rows = targets.rows();
    for (Index o = 0; o < targets.cols(); ++o) {
      deltas.back().setZero();
      deltas.back().col(o).setOnes();
      for (Index l = depth(); l > 0; --l) {
        Eigen::Map<Eigen::ArrayX<Real>> delta(deltas[l].data(), deltas[l].size());
        if (logistic) {
          delta *= units(l) - units(l).square();
        } else if (l < depth()) {
          delta *= 1 - units(l).square();
        }
        for (Index i = 0; i <= sizes[l - 1]; ++i) {
          jacobian.block(o * rows, first[l - 1] + i * sizes[l], rows, sizes[l]) =
              values[l - 1].col(i).asDiagonal() * deltas[l];
        }
        if (l == 1) break;
        deltas[l - 1].noalias() = deltas[l] * layer(w, l - 1).topRows(sizes[l - 1]).transpose();
      }
    }
  }
};

}  // namespace

// Writes each run's epochs and training MSE to `out`.
extern "C" void train(const std::int64_t* sizes, Index depth, bool logistic, const Real* x,
                      const Real* y, Index rows, const Real* starts, Index runs, Index epochs,
                      double* out) {
  Model model{{sizes, sizes + depth + 1}, {0}, {}, {}, RowMajor(y, rows, sizes[depth]), logistic};
  for (Index l = 0; l <= depth; ++l) {
    model.values.push_back(Matrix::Ones(rows, sizes[l] + 1));
    model.deltas.emplace_back(rows, sizes[l]);
    if (l > 0) model.first.push_back(model.first.back() + (sizes[l - 1] + 1) * sizes[l]);
  }
  model.values[0].leftCols(sizes[0]) = RowMajor(x, rows, sizes[0]);
  const Index p = model.first.back(), n = model.targets.size(), size = std::min(p, n);
  Matrix jacobian(n, p), gram(size, size), factor(size, size);
  Vector w(p), trial(p), gradient(p), e(n), trial_e(n), z(size);

  for (Index run = 0; run < runs; ++run) {
    w = Eigen::Map<const Vector>(starts + run * p, p);
    double sse = model.residuals(w, e), mu = 1e-3;
    Index done = 0;
    while (done < epochs && mu <= 1e10) {
      model.differentiate(w, jacobian);
      gradient.noalias() = jacobian.transpose() * e;
      if (2 * gradient.norm() < 1e-7 * n) break;
      auto lower = gram.setZero().selfadjointView<Eigen::Lower>();
      n < p ? lower.rankUpdate(jacobian) : lower.rankUpdate(jacobian.transpose());
      for (; mu <= 1e10; mu *= 10) {
        factor = gram;
        factor.diagonal().array() += static_cast<Real>(mu);
        const Eigen::LLT<Eigen::Ref<Matrix>> cholesky(factor);
        if (cholesky.info() != Eigen::Success) continue;
        cholesky.solveInPlace(z = n < p ? e : gradient);
        trial = w;
        n < p ? trial.noalias() += jacobian.transpose()* z : trial += z;
        if (const double error = model.residuals(trial, trial_e); error < sse) {
          w.swap(trial), e.swap(trial_e);
          sse = error, mu = std::max(mu / 10, 1e-20), ++done;
          break;
        }
      }
    }
    out[run] = static_cast<double>(done), out[runs + run] = sse / n;
  }
}
