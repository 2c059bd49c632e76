// A class that a program and its library both use.
#pragma once

#include <amulet/amulet.hpp>

struct Cell : amulet::Element<Cell> {
  int one() const { return 1; }
  int index() const { return my_index(); }
  void pup(auto& /*p*/) {}
};

/// What the library exports, as `plugin_entry`.
using PluginEntry = amulet::Task<int> (*)(amulet::Array<Cell>);
