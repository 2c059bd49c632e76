// host WHEN LIBRARY FOLDER: runs two jobs, and in the second calls a library. It opens that
// "before" the first job, "between" the two, or "during" the second.
#include <dlfcn.h>

#include "cell.hpp"

int main(int argc, char** argv) {
  const amulet::Options options(argc, argv);
  const amulet::Arguments& args = options.arguments();
  PluginEntry entry = nullptr;
  const auto open_if = [&](std::string_view moment) {
    if (args.at(0) != moment) return;
    void* library = dlopen(args.at(1).c_str(), RTLD_NOW);
    if (library == nullptr) throw std::runtime_error(dlerror());
    entry = *static_cast<const PluginEntry*>(dlsym(library, "plugin_entry"));
  };
  const auto job = [&](bool is_second) -> amulet::Task<> {
    const auto cells = amulet::Array<Cell>::create(8);
    int sum = co_await cells.reduce<&Cell::one>(amulet::op::sum);
    if (is_second) {
      open_if("during");
      sum += co_await entry(cells);
    }
    co_await amulet::checkpoint(args.at(2), cells);
    amulet::print("{}\n", sum);
  };
  open_if("before");
  if (const int code = amulet::run(options, [&] { return job(false); })) return code;
  open_if("between");
  return amulet::run(options, [&] { return job(true); });
}
