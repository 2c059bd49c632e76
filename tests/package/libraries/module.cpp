// A Python module that runs a job each time that it is called.
#include <pybind11/pybind11.h>

#include "cell.hpp"

namespace {

int count_cells(int size) {
  int count = 0;
  const int code = amulet::run({"+p2"}, [&]() -> amulet::Task<> {
    count = co_await amulet::Array<Cell>::create(size).reduce<&Cell::one>(amulet::op::sum);
  });
  if (code != 0) throw std::runtime_error("the job failed");
  return count;
}

}  // namespace

PYBIND11_MODULE(cells, module) {
  module.def("count", &count_cells, pybind11::call_guard<pybind11::gil_scoped_release>());
}
