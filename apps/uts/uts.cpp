// Unbalanced Tree Search: counts a tree whose shape nobody can foresee, by work stealing.
#include <algorithm>
#include <amulet/amulet.hpp>
#include <chrono>

#include "apps/common/command_line.hpp"
#include "apps/uts/tree.hpp"

namespace uts {
namespace {

struct Count {
  std::int64_t nodes = 0;
  std::int64_t leaves = 0;
  int depth = 0;

  static Count of(const Node& node) { return {1, node.children == 0 ? 1 : 0, node.depth}; }

  friend Count operator+(const Count& a, const Count& b) {
    return {a.nodes + b.nodes, a.leaves + b.leaves, std::max(a.depth, b.depth)};
  }
};

/// What one PE has seen.
struct Tally : amulet::Branch<Tally> {
  explicit Tally(const Tree& searched) : tree(searched) {}
  Count result() const { return count; }

  Tree tree;
  Count count;
};

/// Searches below some nodes for a while, and leaves the rest to two new chares. Those wait on this
/// PE, where an idle one can steal them.
class Search : public amulet::Chare<Search> {
 public:
  Search(amulet::Group<Tally> tallies, std::vector<Node> open) {
    Tally& tally = *tallies.local();
    tally.count = tally.count + explore(tally.tree, open);

    // Dealing them out gives both halves some of the shallow nodes, below which most work lies.
    std::array<std::vector<Node>, 2> halves;
    for (std::size_t i = 0; i < open.size(); ++i) halves[i % 2].push_back(open[i]);
    for (std::vector<Node>& half : halves) {
      if (!half.empty()) amulet::spawn<Search>(tallies, std::move(half));
    }
    destroy();
  }

 private:
  /// Enough nodes to hide the cost of a chare, and few enough that no thief waits long.
  static constexpr int kGrain = 1024;

  static Count explore(const Tree& tree, std::vector<Node>& open) {
    Count count;
    while (!open.empty() && count.nodes < kGrain) {
      const Node parent = open.back();
      open.pop_back();
      for (int which = 0; which < parent.children; ++which) {
        const Node child = tree.child(parent, which);
        count = count + Count::of(child);
        if (child.children > 0) open.push_back(child);
      }
    }
    return count;
  }
};

/// Returns an exit code if there is nothing to run.
std::optional<int> read_arguments(const amulet::Arguments& args, Tree& tree) {
  std::string shape = "linear";
  apps::CommandLine line("uts", "Counts the nodes of an Unbalanced Tree Search tree.");
  line.choice("shape", {"fixed", "linear", "binomial"}, shape, "the kind of tree");
  line.number("b0", "B", tree.b0, "the root's mean or, if binomial, exact children", 0, 1e7);
  line.number("depth", "D", tree.depth, "where a fixed or linear tree ends", 0);
  line.number("seed", "S", tree.seed, "the root's seed", 0);
  line.number("q", "Q", tree.q, "binomial: the chance that a node has children", 0, 1);
  line.number("m", "M", tree.m, "binomial: how many it then has", 0, Tree::kMostChildren);
  if (const auto exit_code = line.parse(args)) return exit_code;

  if (shape == "fixed") tree.shape = Shape::fixed;
  if (shape == "binomial") tree.shape = Shape::binomial;
  if (tree.shape != Shape::binomial && (line.given("q") || line.given("m"))) {
    return line.refuse("--q and --m apply only to --shape binomial");
  }
  if (tree.q == 1 && tree.m > 0) return line.refuse("with --q 1 the tree never ends");
  return std::nullopt;
}

amulet::Task<int> count_tree(amulet::Arguments args) {
  Tree tree;
  if (const auto exit_code = read_arguments(args, tree)) co_return *exit_code;
  const auto tallies = amulet::Group<Tally>::create(tree);
  co_await tallies.ready();

  const auto start = amulet::now();
  const Node root = tree.root();
  amulet::spawn<Search>(tallies, std::vector{root});
  co_await amulet::quiescence();
  const Count count = Count::of(root) + co_await tallies.reduce<&Tally::result>(amulet::op::sum);
  const std::chrono::duration<double> elapsed = amulet::now() - start;

  amulet::print("nodes {}\nleaves {}\ndepth {}\n", count.nodes, count.leaves, count.depth);
  amulet::print("seconds {:.4f}\n", elapsed.count());
  co_return 0;
}

}  // namespace
}  // namespace uts

int main(int argc, char** argv) { return amulet::run(argc, argv, uts::count_tree); }
