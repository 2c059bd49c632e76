// The tables of objects that an archive has met.
#include "amulet/pup/sharing.hpp"

#include <map>
#include <memory>
#include <typeindex>
#include <vector>

namespace amulet::detail {

struct Sharing {
  std::map<std::pair<const void*, std::type_index>, std::uint64_t> numbers;
  std::vector<std::unique_ptr<Kept>> objects;
  std::unique_ptr<Kept> boost_state;
};

Sharing* new_sharing() { return new Sharing; }

void delete_sharing(Sharing* sharing) noexcept { delete sharing; }

std::pair<std::uint64_t, bool> number_object(Sharing& sharing, const void* address,
                                             const std::type_info& type) {
  const auto [entry, is_new] =
      sharing.numbers.try_emplace({address, type}, sharing.numbers.size() + 1);
  return {entry->second, is_new};
}

void keep(Sharing& sharing, Kept* object) {
  std::unique_ptr<Kept> owned(object);
  sharing.objects.push_back(std::move(owned));
}

std::uint64_t kept_count(const Sharing& sharing) { return sharing.objects.size(); }

Kept& kept_object(Sharing& sharing, std::uint64_t number) { return *sharing.objects[number - 1]; }

Kept* boost_state(Sharing& sharing) { return sharing.boost_state.get(); }

void set_boost_state(Sharing& sharing, Kept* state) { sharing.boost_state.reset(state); }

}  // namespace amulet::detail
