// A class that a program and its library both use.
#pragma once

#include <amulet/compose.hpp>
#include <memory>

/// Only the library has a class that derives from it.
struct Amount {
  virtual ~Amount() = default;
  virtual int value() const = 0;
};

struct Cell : amulet::Element<Cell> {
  int one() const { return 1; }
  int index_times(std::unique_ptr<Amount> factor) const { return my_index() * factor->value(); }
  void pup(auto& /*p*/) {}
};

/// What the library exports, as `plugin_entry`.
using PluginEntry = amulet::Task<int> (*)(amulet::Array<Cell>);
