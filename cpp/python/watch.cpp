#include "python/watch.h"

#include <pybind11/stl.h>

#include <bit>

namespace mg::python {
namespace {

// The same object, or an equal number or text of the same type.
bool is_same(PyObject* a, PyObject* b) {
  if (a == b) return true;
  if (!a || !b || Py_TYPE(a) != Py_TYPE(b)) return false;
  if (PyFloat_Check(a))
    return std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(a)) == std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(b));
  return (PyLong_CheckExact(a) || PyUnicode_CheckExact(a) || PyBytes_CheckExact(a) || PyMethod_Check(a)) &&
         PyObject_RichCompareBool(a, b, Py_EQ) == 1;
}

Py_ssize_t length_of(PyObject* x) { return PyDict_Check(x) ? PyDict_GET_SIZE(x) : PyObject_Size(x); }

// A list of a collection's items, or of a dict's keys and values in turn.
py::object members_of(py::handle owner) {
  if (!PyDict_Check(owner.ptr())) return py::list(py::iter(owner));
  py::list all;
  for (const auto [key, item] : py::reinterpret_borrow<py::dict>(owner)) all.append(key), all.append(item);
  return all;
}

bool has_members(PyObject* owner, PyObject* list) {
  PyObject **was = PySequence_Fast_ITEMS(list), *key, *item;
  const Py_ssize_t count = PyList_GET_SIZE(list);
  if (PyDict_Check(owner)) {
    if (2 * PyDict_GET_SIZE(owner) != count) return false;
    for (Py_ssize_t position = 0; PyDict_Next(owner, &position, &key, &item); was += 2)
      if (!is_same(key, was[0]) || !is_same(item, was[1])) return false;
    return true;
  }
  const py::object now = PyList_Check(owner) ? py::reinterpret_borrow<py::object>(owner) : members_of(owner);
  PyObject** const items = PySequence_Fast_ITEMS(now.ptr());
  return PyList_GET_SIZE(now.ptr()) == count &&
         (std::equal(was, was + count, items) || std::equal(was, was + count, items, is_same));
}

}  // namespace

py::object Watch::Fact::current() const {
  PyObject* const x = owner.ptr();
  const auto borrow = [](PyObject* found) { return py::reinterpret_borrow<py::object>(found); };
  if (kind == item) return borrow(PyDict_GetItem(x, key.ptr()));
  if (kind == element) return borrow(number < PyList_GET_SIZE(x) ? PyList_GET_ITEM(x, number) : nullptr);
  if (kind == cell) return borrow(PyCell_GET(x));
  if (kind == contents) return owner.attr("tobytes")();
  if (kind == members) return members_of(owner);
  return py::getattr(owner, key, py::handle());
}

bool Watch::Fact::holds() const {
  if (is_ignored) return true;
  if (kind == length) return length_of(owner.ptr()) == number;
  if (kind == members) return has_members(owner.ptr(), value.ptr());
  if (kind == item) {  // Looking where it was is quicker than hashing.
    Py_ssize_t position = number;
    PyObject *found_key, *found;
    if (PyDict_Next(owner.ptr(), &position, &found_key, &found) && found_key == key.ptr() && found == value.ptr())
      return true;
  }
  return is_same(current().ptr(), value.ptr());
}

void Watch::add(int kind, py::object owner, py::object key) {
  PyObject* const x = owner.ptr();
  check<TypeError>(kind == item      ? PyDict_Check(x)
                   : kind == element ? PyList_Check(x) && key.cast<Py_ssize_t>() >= 0
                   : kind == cell    ? PyCell_Check(x)
                                     : kind >= 0 && kind <= members,
                   "replay cannot watch a ", Py_TYPE(x)->tp_name, " in this way");
  Fact fact{Kind(kind), std::move(owner), std::move(key)};
  if (kind == element) fact.number = fact.key.cast<Py_ssize_t>();
  if (kind == length) fact.number = py::len(fact.owner);
  if (kind != length) fact.value = fact.current();
  PyObject* found_key;
  for (Py_ssize_t before = 0, position = 0; kind == item && PyDict_Next(x, &position, &found_key, nullptr);
       before = position)
    if (found_key == fact.key.ptr()) {
      fact.number = before;
      break;
    }
  facts_.push_back(std::move(fact));
}

bool Watch::holds() { return std::ranges::all_of(facts_, &Fact::holds); }

std::vector<size_t> Watch::changed() {
  std::vector<size_t> positions;
  for (size_t i = 0; i < facts_.size(); ++i)
    if (!facts_[i].holds()) positions.push_back(i);
  return positions;
}

void Watch::ignore(const std::vector<size_t>& positions) {
  for (size_t i : positions) facts_.at(i).is_ignored = true, facts_[i].value = {};
}

int Watch::traverse(visitproc visit, void* arg) const {
  for (const Fact& fact : facts_)
    for (const py::object* held : {&fact.owner, &fact.key, &fact.value}) Py_VISIT(held->ptr());
  return 0;
}

void bind_watch(py::module_& module) {
  const py::custom_type_setup collected([](PyHeapTypeObject* heap_type) {
    heap_type->ht_type.tp_flags |= Py_TPFLAGS_HAVE_GC;
    heap_type->ht_type.tp_traverse = [](PyObject* self, visitproc visit, void* arg) {
      Py_VISIT(Py_TYPE(self));
      return py::detail::is_holder_constructed(self) ? py::handle(self).cast<Watch&>().traverse(visit, arg) : 0;
    };
  });
  py::class_<Watch>(module, "Watch", "Python values, and what they were. See cpp/python/watch.h.", collected)
      .def(py::init())
      .def("add", &Watch::add, py::arg("kind"), py::arg("owner"), py::arg("key"))
      .def("holds", &Watch::holds)
      .def("changed", &Watch::changed)
      .def("ignore", &Watch::ignore, py::arg("positions"));
}

}  // namespace mg::python
