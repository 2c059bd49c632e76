// The specimen of what format 2 added. Golden checkpoints name its classes and methods, so those
// never change.
#include <amulet/compose.hpp>
#include <amulet/eigen.hpp>
#include <memory>
#include <string>

#include "tests/runtime/checkpoint/specimen.hpp"

namespace specimen {
namespace composed {

struct Shape {
  virtual ~Shape() = default;
  virtual int area() const = 0;
};
struct Box : amulet::Derived<Box, Shape> {
  int area() const override { return width * height; }
  void pup(auto& p) { p | width | height; }

  int width = 0;
  int height = 0;
};

class Diary : public amulet::Element<Diary> {
 public:
  virtual ~Diary() = default;

  void note(const std::string& word) { words_ += ' ' + word; }
  void dictate(int first) const {
    for (const int to : {1, 3}) write(my_array()[to], "peer", first);
  }
  virtual std::string title() const { return fmt::format("plain {}", my_index()); }
  std::string read() const { return title() + ':' + words_; }
  void pup(auto& p) { p | words_; }

  /// Three numbers, each more urgent than the last.
  static void write(const amulet::Proxy<Diary>& to, const char* author, int first) {
    const auto ordered = to.with(amulet::InOrder{});
    if (first == 0) ordered.send<&Diary::note>(author);
    for (int i = first; i < first + 3; ++i) {
      ordered.with(amulet::Priority{-i}).send<&Diary::note>(std::to_string(i));
    }
  }

 private:
  std::string words_;
};

class FancyDiary : public amulet::Derived<FancyDiary, Diary> {
 public:
  explicit FancyDiary(std::string cover = "") : cover_(std::move(cover)) {}

  std::string title() const override { return fmt::format("fancy {} with {}", my_index(), cover_); }
  void pup(auto& p) {
    Diary::pup(p);
    p | cover_;
  }

 private:
  std::string cover_;
};

struct State {
  amulet::Array<Diary> diaries;
  std::unique_ptr<Shape> own;
  std::shared_ptr<Shape> shared;
  std::shared_ptr<Box> same;
  Eigen::MatrixXd dense;
  Eigen::SparseMatrix<float> sparse;
};

/// Elements 2 and 3 do not exist at the checkpoint, so the first half of their streams waits.
void write_half(const State& state, int first) {
  for (const int to : {0, 2}) Diary::write(state.diaries[to], "main", first);
  state.diaries[0].send<&Diary::dictate>(first);
}

}  // namespace composed

amulet::Task<> save_composed(std::string folder) {
  using namespace composed;
  State state{.diaries = amulet::Array<Diary>::create_empty()};
  co_await state.diaries.insert(0);
  co_await state.diaries.insert<FancyDiary>(1, "lace");
  write_half(state, 0);
  auto box = std::make_unique<Box>();
  box->width = 3;
  box->height = 4;
  state.own = std::move(box);
  state.shared = state.same = std::make_shared<Box>();
  state.dense = Eigen::VectorXd::LinSpaced(6, 1, 6).reshaped(3, 2);
  state.sparse.resize(4, 5);
  state.sparse.insert(3, 1) = 2.5F;
  co_await amulet::checkpoint(folder, state);
}

amulet::Task<> finish_composed() {
  using namespace composed;
  State state;
  co_await amulet::restore(state);
  write_half(state, 3);
  for (const int index : {2, 3}) state.diaries.insert(index);
  co_await amulet::quiescence();
  for (const auto& line : co_await state.diaries.section(0, 4, 1).gather<&Diary::read>()) {
    amulet::print("{}\n", line);
  }
  amulet::print("area {}, {}; dense {} x {} sums to {}; sparse {} x {} has {}\n", state.own->area(),
                state.shared == state.same ? "shared" : "apart", state.dense.rows(),
                state.dense.cols(), state.dense.sum(), state.sparse.rows(), state.sparse.cols(),
                state.sparse.coeff(3, 1));
}

}  // namespace specimen
