// Communication strategies: the built-in ones, and what it takes to write another.
#pragma once

#include "amulet/comlib/define.hpp"
#include "amulet/comlib/descriptors.hpp"
#include "amulet/comlib/router.hpp"
#include "amulet/comlib/strategies.hpp"
#include "amulet/comlib/strategy.hpp"
