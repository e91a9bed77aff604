// The only file of the core that knows Python. It checks what memory safety rests on; messages for
// users come from the Python layers. It is compiled once, for the baseline, and linked into the
// module of each instruction set.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <string>

#include "kernels.hpp"

namespace py = pybind11;
using namespace manyfit;

namespace {

constexpr Index kAny = -1;
// These keep every 32-bit index in range.
constexpr Index kMostLines = Index{1} << 24, kMostEquations = 30000, kMostLanes = 16;

void require(bool holds, const std::string& what) {
  if (!holds) throw py::value_error(what);
}

// A C-contiguous array of exactly this type and shape. It is never a converted copy.
template <class T>
class Array {
 public:
  Array(const py::object& value, const std::string& name, std::initializer_list<Index> shape) {
    require(py::isinstance<py::array_t<T, py::array::c_style>>(value),
            name + " must be a C-contiguous array of the right type");
    array_ = py::reinterpret_borrow<py::array>(value);
    require(array_.ndim() == static_cast<Index>(shape.size()), name + " has the wrong shape");
    require(reinterpret_cast<std::uintptr_t>(array_.data()) % alignof(T) == 0,
            name + " must be aligned");
    int axis = 0;
    for (const Index length : shape) {
      require(length == kAny || length == array_.shape(axis), name + " has the wrong shape");
      ++axis;
    }
  }

  Index length(int axis = 0) const { return array_.shape(axis); }
  const T* data() const { return static_cast<const T*>(array_.data()); }
  T* writable() { return static_cast<T*>(array_.mutable_data()); }

  bool within(T low, T high) const {
    return std::all_of(data(), data() + array_.size(), [&](T v) { return low <= v && v <= high; });
  }

 private:
  py::array array_;
};

template <class T>
Array<T> field(const py::object& owner, const char* name, std::initializer_list<Index> shape) {
  return {owner.attr(name), name, shape};
}

Shape read_shape(const py::object& sizes_value, const py::object& activations_value,
                 Activation last, Index lags = 0) {
  const Array<std::int64_t> sizes(sizes_value, "sizes", {kAny});
  require(sizes.length() >= 2, "sizes needs inputs and outputs");
  const Array<std::int64_t> codes(activations_value, "activations", {sizes.length() - 1});
  require(codes.within(0, static_cast<int>(last)), "unknown activation");
  require(sizes.within(0, kMostLines), "sizes out of range");
  std::vector<int> widths{static_cast<int>(sizes.data()[0])};
  std::vector<Activation> activations;
  Index lines = widths[0];
  for (Index l = 0; l < codes.length(); ++l) {
    widths.push_back(static_cast<int>(sizes.data()[l + 1]));
    activations.push_back(static_cast<Activation>(codes.data()[l]));
    lines += widths.back();
    require(widths.back() > 0 && lines <= kMostLines, "sizes out of range");
  }
  require(lines * widths.back() <= kMostLines, "sizes out of range");
  require(lags >= 0 && lags <= widths[0] / widths.back(), "lags out of range");
  const std::vector<Activation> line{Activation::kIdentity}, bent{Activation::kTanh, line[0]};
  require(!lags || activations == line || activations == bent, "a closed loop has one tanh layer");
  return {widths, activations, static_cast<int>(lags)};
}

Options read_options(const py::object& from) {
  const auto whole = [&](const char* name) { return from.attr(name).cast<Index>(); };
  const auto real = [&](const char* name) { return from.attr(name).cast<double>(); };
  require(whole("solver") >= 0 && whole("solver") <= static_cast<int>(Solver::kAdam),
          "unknown solver");
  const Options options{static_cast<Solver>(whole("solver")),
                        whole("max_iter"),
                        whole("patience"),
                        whole("batch_size"),
                        from.attr("early_stopping").cast<bool>(),
                        real("tol"),
                        real("gradient_tol"),
                        real("loss_goal"),
                        real("damping"),
                        real("damping_down"),
                        real("damping_up"),
                        real("learning_rate"),
                        real("momentum"),
                        whole("evidence_start"),
                        whole("evidence_every"),
                        real("prior_count"),
                        real("noise_caution"),
                        from.attr("single").cast<bool>(),
                        whole("curvature_rows")};
  require(options.batch_size > 0 && options.evidence_every > 0 && options.evidence_start >= 0 &&
              (options.curvature_rows == 0 ||
               (options.curvature_rows >= 16 && options.curvature_rows <= INT32_MAX)) &&
              options.damping > 0 && options.damping_up > 1,
          "options out of range");
  return options;
}

void bind_train(const py::object& in, const py::object& out, int threads,
                const py::object& cancel_value) {
  using std::int64_t;
  const Shape shape = read_shape(in.attr("sizes"), in.attr("activations"), kLastTrainable,
                                 in.attr("lags").cast<Index>());
  const Options options = read_options(in.attr("options"));
  require(threads >= 1 && threads <= 4096, "threads out of range");
  const Array<int64_t> cancel(cancel_value, "cancel", {1});

  const auto x = field<double>(in, "x", {kAny, shape.inputs});
  const auto starts = field<double>(in, "starts", {kAny, shape.weights});
  const Index rows = x.length(), runs = starts.length();
  const auto allowed = field<std::int8_t>(in, "allowed", {kAny});
  const bool is_bounded = allowed.length() > 0;
  require(!is_bounded || allowed.length() == shape.weights, "allowed has the wrong shape");
  const Index equations = is_bounded || shape.lags
                              ? shape.weights
                              : std::min(shape.weights, shape.outputs * (rows + kMostLanes));
  require(options.solver >= Solver::kSgd || equations <= kMostEquations, "too many equations");
  const auto y = field<double>(in, "y", {rows, shape.outputs});
  const auto weight = field<double>(in, "weight", {rows, shape.outputs});
  const auto y_scale = field<double>(in, "y_scale", {shape.outputs});
  const auto decay = field<double>(in, "decay", {shape.fans});
  const auto prior = field<double>(in, "prior", {shape.fans});
  const auto group = field<int64_t>(in, "group", {shape.fans});
  const auto roles = field<std::int8_t>(in, "roles", {kAny, rows});
  const auto split = field<int64_t>(in, "split", {runs});
  const auto keys = field<std::uint64_t>(in, "keys", {runs});
  const auto restart = field<std::int8_t>(in, "restart", {shape.lags ? rows : 0});
  require(!shape.lags || (options.solver < Solver::kSgd && !options.curvature_rows),
          "a closed loop needs lm or bayes, on all rows");
  require(group.within(0, shape.fans - 1), "group out of range");
  require(split.within(0, roles.length() - 1), "split out of range");
  for (Index s = 0; s < roles.length(); ++s) {
    const std::int8_t* first = roles.data() + s * rows;
    require(std::find(first, first + rows, kTrain) != first + rows, "a split has no training row");
  }

  auto weights = field<double>(out, "weights", {runs, shape.weights});
  auto errors = field<double>(out, "errors", {runs, kRoles, shape.outputs});
  auto stop = field<int64_t>(out, "stop", {runs});
  auto epochs = field<int64_t>(out, "epochs", {runs});
  auto best_epoch = field<int64_t>(out, "best_epoch", {runs});
  auto objective = field<double>(out, "objective", {runs});
  auto effective = field<double>(out, "effective", {runs});
  auto noise = field<double>(out, "noise", {runs, shape.outputs});
  auto history = field<double>(out, "history", {runs, kAny, kRoles * shape.outputs + 1});
  auto tuned = field<double>(out, "decay", {runs, history.length(1) ? shape.weights : 0});

  const Batch batch{shape,         options,        rows,
                    runs,          x.data(),       y.data(),
                    weight.data(), y_scale.data(), decay.data(),
                    prior.data(),  group.data(),   is_bounded ? allowed.data() : nullptr,
                    roles.data(),  split.data(),   starts.data(),
                    keys.data(),   restart.data()};
  const Results results{weights.writable(),   errors.writable(),     stop.writable(),
                        epochs.writable(),    best_epoch.writable(), objective.writable(),
                        effective.writable(), noise.writable(),      history.writable(),
                        history.length(1),    tuned.writable()};
  const py::gil_scoped_release unlocked;
  try {
    in_double::train(batch, results, {threads, cancel.data()});
  } catch (const Cancelled&) {
    // The caller asked, and discards the results.
  }
}

void bind_predict(const py::object& sizes, const py::object& activations,
                  const py::object& weights_value, const py::object& x_value,
                  const py::object& out_value) {
  const Shape shape = read_shape(sizes, activations, kLastActivation);
  const Array<double> weights(weights_value, "weights", {kAny, kAny, shape.weights});
  const Array<double> x(x_value, "x", {kAny, shape.inputs});
  Array<double> out(out_value, "out", {weights.length(), x.length(), shape.outputs});
  require(weights.length(1) > 0, "a group has no network");
  double* to = out.writable();
  const Index groups = weights.length(), members = weights.length(1), rows = x.length();
  const py::gil_scoped_release unlocked;
  in_double::predict(shape, weights.data(), groups, members, x.data(), rows, to);
}

void bind_follow(const py::object& in, const py::object& weights_value,
                 const py::object& out_value) {
  const Shape shape = read_shape(in.attr("sizes"), in.attr("activations"), kLastTrainable,
                                 in.attr("lags").cast<Index>());
  const auto u = field<double>(in, "u", {kAny, kAny});
  const Index rows = u.length(), inputs = u.length(1), outputs = shape.outputs;
  const Index given = shape.inputs - shape.lags * outputs;
  require(shape.lags && (inputs ? given && given % inputs == 0 : !given), "u has the wrong shape");
  const auto y = field<double>(in, "y", {rows, outputs});
  const auto first = field<std::int64_t>(in, "first", {kAny});
  const std::int64_t *begin = first.data(), *end = begin + first.length();
  require(begin != end && *begin == 0 && end[-1] == rows &&
              std::adjacent_find(begin, end, std::greater_equal<>()) == end,
          "first out of range");
  const auto rule = field<double>(in, "rule", {7, outputs});
  const auto line = [&](int k) { return rule.data() + k * outputs; };
  require(std::equal(line(1), line(2), line(2), std::less_equal<>()), "rule out of range");
  const Course course{rows,
                      first.length() - 1,
                      inputs,
                      in.attr("delay").cast<Index>(),
                      in.attr("warm_up").cast<Index>(),
                      u.data(),
                      y.data(),
                      begin,
                      line(0),
                      line(1),
                      line(2),
                      line(3),
                      line(4),
                      line(5),
                      line(6)};
  require(course.delay >= 1 && course.warm_up >= 0 && course.warm_up <= kMostLines,
          "delay out of range");
  const Array<double> weights(weights_value, "weights", {shape.weights});
  Array<double> out(out_value, "out", {rows, outputs});
  double* to = out.writable();
  const py::gil_scoped_release unlocked;
  in_double::follow(shape, weights.data(), course, to);
}

void define(py::module_& module) {
  module.def("train", &bind_train);
  module.def("predict", &bind_predict);
  module.def("follow", &bind_follow);
}

}  // namespace

PYBIND11_MODULE(_core_baseline, module) { define(module); }
PYBIND11_MODULE(_core_avx2, module) { define(module); }
PYBIND11_MODULE(_core_avx512, module) { define(module); }
