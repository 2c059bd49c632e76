// Counts the connected components and the triangles of an undirected graph.
#include <algorithm>
#include <amulet/amulet.hpp>
#include <chrono>
#include <deque>

#include "apps/common/command_line.hpp"
#include "apps/graph/edge_file.hpp"
#include "apps/graph/part.hpp"

namespace graph {
namespace {

/// Deals the file's blocks out to be parsed. Answers are taken in order, so the mistake that it
/// throws is the file's first. Returns the number of vertices, if the file states it.
amulet::Task<std::optional<std::uint64_t>> load(amulet::Group<Part> parts, std::string path) {
  const std::size_t window = std::min(2 * amulet::num_pes(), 256);
  EdgeFile file(path);
  std::deque<amulet::Future<Parsed>> answers;
  std::uint64_t edges = 0;
  int pe = 0;
  for (Lines lines = file.next(); !lines.text.empty() || !answers.empty();) {
    if (!lines.text.empty() && answers.size() < window) {
      answers.push_back(parts[pe].call<&Part::parse>(std::move(lines), file.layout()));
      pe = (pe + 1) % amulet::num_pes();
      lines = file.next();
    } else {
      const Parsed parsed = co_await answers.front();
      answers.pop_front();
      if (!parsed.mistake.empty()) throw BadFile(parsed.mistake);
      edges += parsed.edges;
    }
  }
  file.check_count(edges);
  co_return file.layout().vertices;
}

amulet::Task<Counts> analyse(amulet::Group<Part> parts) {
  co_await amulet::quiescence();
  co_await parts.call<&Part::drop_repeats>();
  parts.broadcast<&Part::walk_edges>();
  co_await amulet::quiescence();
  parts.broadcast<&Part::find_triangles>();
  co_await amulet::quiescence();
  co_return co_await parts.reduce<&Part::counts>(amulet::op::sum);
}

/// Returns an exit code if there is nothing to run.
std::optional<int> read_arguments(const amulet::Arguments& args, std::string& path, Rmat& rmat) {
  apps::CommandLine line(
      "graph", "Counts the components and triangles in FILE, a Matrix Market file or edge list.");
  line.operand("FILE", path);
  line.number("rmat", "SCALE", rmat.scale, "in place of FILE, an R-MAT graph of 2^SCALE vertices",
              0, 40);
  line.number("edge-factor", "F", rmat.edge_factor, "R-MAT edges for each vertex", 1, 1 << 20);
  line.number("seed", "S", rmat.seed, "which R-MAT graph", 0);
  if (const auto exit_code = line.parse(args)) return exit_code;
  if (path.empty() != line.given("rmat")) return line.refuse("give either a FILE or --rmat SCALE");
  if (!path.empty() && (line.given("edge-factor") || line.given("seed"))) {
    return line.refuse("--edge-factor and --seed apply only to --rmat");
  }
  return std::nullopt;
}

amulet::Task<int> count_graph(amulet::Arguments args) try {
  std::string path;
  Rmat rmat;
  if (const auto exit_code = read_arguments(args, path, rmat)) co_return *exit_code;

  const auto start = amulet::now();
  const auto parts = amulet::Group<Part>::create();
  std::optional<std::uint64_t> stated;
  if (path.empty()) {
    parts.broadcast<&Part::generate>(rmat);
    stated = rmat.vertices();
  } else {
    stated = co_await load(parts, path);
  }
  const Counts counts = co_await analyse(parts);
  const std::chrono::duration<double> elapsed = amulet::now() - start;

  // A vertex that no edge names is a component of its own.
  const std::uint64_t vertices = stated.value_or(counts.vertices);
  amulet::print("vertices {}\nedges {}\ncomponents {}\ntriangles {}\n", vertices, counts.edges,
                counts.components + (vertices - counts.vertices), counts.triangles);
  amulet::print("seconds {:.3f}\n", elapsed.count());
  co_return 0;
} catch (const BadFile& bad) {
  fmt::print(stderr, "graph: {}\n", bad.what());
  co_return 1;
}

}  // namespace
}  // namespace graph

int main(int argc, char** argv) { return amulet::run(argc, argv, graph::count_graph); }
