// The module _cpu, which says what this CPU can run. It is apart from the cores, since an illegal
// instruction in one of those could not be caught.
#include <Python.h>

namespace {

// Widest first. The flags in CMakeLists.txt match these features.
PyObject* runnable(PyObject*, PyObject*) {
#if defined(__GNUC__) && defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
      return Py_BuildValue("(sss)", "avx512", "avx2", "baseline");
    }
    return Py_BuildValue("(ss)", "avx2", "baseline");
  }
#endif
  return Py_BuildValue("(s)", "baseline");
}

PyMethodDef methods[] = {{"runnable", runnable, METH_NOARGS, nullptr}, {}};
PyModuleDef module = {PyModuleDef_HEAD_INIT, "_cpu", nullptr, 0, methods, {}, {}, {}, {}};

}  // namespace

PyMODINIT_FUNC PyInit__cpu() { return PyModuleDef_Init(&module); }
