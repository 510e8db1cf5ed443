#include <cstring>

#include "python/binder.h"
#include "python/generator.h"
#include "replay/recorder.h"

namespace mg::python {
namespace {

PyObject* default_generator = Py_None;

}  // namespace

// minigrad/random.py keeps each generator's next draw in a bytearray.
Draw Convert<Draw>::from(PyObject* generator) {
  static PyObject* const name = PyUnicode_InternFromString("_state");
  PyObject* const found = PyObject_GetAttr(generator == Py_None ? default_generator : generator, name);
  if (!found) PyErr_Clear();
  const Object state = found ? Object::steal(found) : Object::borrow(Py_None);
  check<TypeError>(PyByteArray_Check(state.get()) && PyByteArray_GET_SIZE(state.get()) == sizeof(Draw),
                   "generator must be a minigrad.Generator, but got ", Py_TYPE(generator)->tp_name);
  Draw draw;
  std::memcpy(&draw, PyByteArray_AS_STRING(state.get()), sizeof draw);
  if (replay::Recorder* recorder = replay::Recorder::current()) {
    const auto pinned = std::make_shared<Object>(Object::steal(PyMemoryView_FromObject(state.get())));
    recorder->take_draw({pinned, reinterpret_cast<Draw*>(PyByteArray_AS_STRING(state.get()))});
  }
  const Draw next{draw.seed, draw.number + 1};
  std::memcpy(PyByteArray_AS_STRING(state.get()), &next, sizeof next);
  return draw;
}

namespace {

const Family random_family([](Binder& bind) {
  bind.function("set_default_generator(generator)", "Names the generator that samplers use unless given another.",
                [](Object generator) { default_generator = generator.release(); });
});

}  // namespace
}  // namespace mg::python
