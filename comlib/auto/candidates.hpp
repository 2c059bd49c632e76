// The kinds that `auto` has running as branches for one sort of traffic, with a model of each.
#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "amulet/comlib/auto/chooser.hpp"
#include "amulet/comlib/auto/cost_model.hpp"
#include "amulet/comlib/internal/instance.hpp"
#include "amulet/runtime/machine/quiet_floats.hpp"

namespace amulet::detail {

/// In powers of four. Traffic of the same magnitudes shares a Chooser.
int magnitude_of(auto amount) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(amount))) / 2;
}

/// `Traffic` is what a model takes. The first candidate is "none", and has no branch.
template <class Traffic>
class Candidates {
 public:
  using Model = std::function<double(const Conditions&, const Traffic&)>;

  Candidates(comlib::Link& link, Model plain)
      : link_(link), names_{"none"}, branches_{nullptr}, models_{std::move(plain)} {}

  void add(std::string name, const auto& value, Model model) {
    names_.push_back(std::move(name));
    branches_.push_back(
        &channel_of(link_.branch([&](comlib::Link& own) { return value.make(own); })));
    models_.push_back(std::move(model));
  }

  std::size_t size() const { return names_.size(); }
  /// Null for "none".
  Channel* branch(std::size_t candidate) const { return branches_[candidate]; }
  HopBundles* bundles(std::size_t candidate) const {
    return candidate == 0 ? nullptr : branches_[candidate]->carrier->bundles();
  }

  /// Asks `chooser` for the next block of `traffic`. `measure` is as for Conditions.
  Chooser::Block next(Chooser& chooser, const Traffic& traffic, bool measure = true) const {
    const QuietFloats quiet;
    const Conditions conditions(link_, measure);
    std::vector<double> modelled;
    modelled.reserve(size());
    for (const Model& model : models_) {
      modelled.push_back(std::max(model(conditions, traffic), 1e-9));
    }
    return chooser.next(std::move(modelled));
  }

  /// Tells +stats. `traffic()` describes what was chosen for.
  void explain(const Chooser& chooser, const auto& traffic) const {
    if (!channel_of(link_).instance.pe.template service<Figures>().wanted) return;
    const QuietFloats quiet;
    link_.explain(chooser.reason(names_) + ", for " + traffic());
  }

 private:
  comlib::Link& link_;
  std::vector<std::string> names_;
  std::vector<Channel*> branches_;
  std::vector<Model> models_;
};

/// "none", and then `value_of(router)` for each of `routers` that takes hops of its own.
Candidates<Scatter> routed_candidates(comlib::Link& link, const std::string& kind,
                                      std::initializer_list<comlib::Router> routers,
                                      const RoutedModel::Bundling& plain_bundling,
                                      const RoutedModel::Bundling& bundling, const auto& value_of) {
  const auto model_of = [](const RoutedModel& model) {
    return [model](const Conditions& conditions, const Scatter& traffic) {
      return model.time(conditions, traffic);
    };
  };
  const Topology& topology = link.topology();
  const RoutedModel plain(comlib::Router::direct, topology, plain_bundling);
  Candidates<Scatter> all(link, model_of(plain));
  std::vector<RoutedModel> taken;
  for (const comlib::Router router : routers) {
    const RoutedModel model(router, topology, bundling);
    const auto is_same = [&](const RoutedModel& other) { return model.has_shape_of(other); };
    if (std::ranges::any_of(taken, is_same)) continue;
    if (router != comlib::Router::staggered && is_same(plain)) continue;
    taken.push_back(model);
    all.add(kind + ":router=" + comlib::router_names()[static_cast<int>(router)], value_of(router),
            model_of(model));
  }
  return all;
}

}  // namespace amulet::detail
