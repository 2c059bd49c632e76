// Derived: smart pointers and elements keep their classes.
#include <amulet/compose.hpp>
#include <memory>

#include "tests/runtime/api/checks.hpp"

namespace shapes {

using namespace amulet;
using namespace test;

class Holder;

struct Shape {
  virtual ~Shape() = default;
  virtual std::string describe() const = 0;
  void pup(auto& p) { p | colour; }

  std::string colour = "red";
};
struct Disc : Derived<Disc, Shape>, std::enable_shared_from_this<Disc> {
  std::string describe() const override { return fmt::format("{} disc {}", colour, radius); }
  void pup(auto& p) {
    Shape::pup(p);
    p | radius | owner;
  }

  int radius = 0;
  Proxy<Holder> owner;
};
struct Label {
  virtual ~Label() = default;
  std::string text = "label";
};
/// Its Shape does not lie at its start.
struct Ring : Label, Derived<Ring, Disc> {
  std::string describe() const override { return "ring round " + inner->describe(); }
  void pup(auto& p) {
    Disc::pup(p);
    p | inner | outer;
  }

  std::shared_ptr<Shape> inner;
  std::weak_ptr<Shape> outer;
};
struct Unknown : Shape {
  std::string describe() const override { return "unknown"; }
};
struct Stranger {
  virtual ~Stranger() = default;
};

class Holder : public Element<Holder> {
 public:
  virtual ~Holder() = default;

  virtual std::string describe() const { return shape_ ? shape_->describe() : "nothing"; }
  std::unique_ptr<Shape> swap(std::unique_ptr<Shape> shape) {
    migrate((my_pe() + 1) % num_pes());
    return std::exchange(shape_, std::move(shape));
  }
  void pup(auto& p) { p | shape_; }

 private:
  std::unique_ptr<Shape> shape_;
};

class Frame : public Derived<Frame, Holder> {
 public:
  explicit Frame(std::string wood = "") : wood_(std::move(wood)) {}

  std::string describe() const override {
    return fmt::format("{} frame, moved {} times, with {}", wood_, moves_, Holder::describe());
  }
  void after_migration() { moves_ = "some"; }
  void pup(auto& p) {
    Holder::pup(p);
    p | wood_ | moves_;
  }

 private:
  alignas(64) std::string wood_;
  std::string moves_ = "no";
};

struct Animal : Element<Animal> {
  virtual ~Animal() = default;
  virtual int legs() const = 0;
};
/// It needs no Derived, as the program inserts it.
struct Bird : Animal {
  int legs() const override { return 2; }
  void pup(auto& /*p*/) {}
};
struct Coral : Animal {
  int legs() const override { return 0; }
};

std::unique_ptr<Disc> make_disc(int radius) {
  auto disc = std::make_unique<Disc>();
  disc->radius = radius;
  disc->colour = "blue";
  return disc;
}

TEST_CASE("pointers to a base keep their objects' classes, their sharing and their cycles") {
  auto ring = std::make_shared<Ring>();
  ring->inner = make_disc(2);
  ring->outer = ring;
  using All = std::tuple<std::shared_ptr<Shape>, std::shared_ptr<const Disc>,
                         std::shared_ptr<Label>, std::shared_ptr<Shape>, std::unique_ptr<Shape>>;
  const auto [shape, disc, label, inner, none] =
      unpack<All>(pack(All(ring, ring, ring, ring->inner, nullptr)));
  CHECK(shape->describe() == "ring round blue disc 2");
  const auto* whole = dynamic_cast<const Ring*>(shape.get());
  CHECK(disc.get() == whole);
  CHECK(label.get() == whole);
  CHECK(inner == whole->inner);
  CHECK(whole->outer.lock() == shape);
  CHECK(disc->shared_from_this() == disc);
  CHECK(none == nullptr);
}

TEST_CASE("a class that the program lacks, or that does not fit, is an error that names it") {
  const std::unique_ptr<Shape> unknown = std::make_unique<Unknown>();
  CHECK(error_of([&] { pack(unknown); }) == Has("shapes::Unknown", "amulet::Derived"));
  std::vector<std::byte> bytes = pack(std::unique_ptr<Shape>(make_disc(1)));
  CHECK(error_of([&] { unpack<std::unique_ptr<Stranger>>(bytes); }) ==
        Has("shapes::Disc, which does not derive from shapes::Stranger"));
  *std::ranges::find(bytes, std::byte{'D'}) = std::byte{'M'};
  CHECK(error_of([&] { unpack<std::unique_ptr<Shape>>(bytes); }) ==
        Has("shapes::Misc", "no such class"));
}

TEST_CASE("elements of derived classes are created, inserted and moved as themselves") {
  everywhere([]() -> Task<> {
    const auto holders = Array<Holder>::create<Frame>(5, "oak");
    for (const int index : {1, 2, 3, 4}) co_await holders[index].destroy();
    co_await holders.insert(1);
    co_await holders.insert<Frame>(with(OnPe{last_pe()}), 2, "ash");
    const Ints last{3, 4};
    co_await holders.insert_all<Frame>(last, "elm");
    for (int index = 0; index < 5; ++index) {
      auto disc = make_disc(index);
      disc->owner = holders[index];
      co_await holders[index].call<&Holder::swap>(std::move(disc));
    }
    co_await quiescence();
    const Words all = co_await holders.gather<&Holder::describe>();
    CHECK(all[0] == Has("oak frame", num_pes() > 1 ? "some" : "", "blue disc 0"));
    CHECK(all[1] == "blue disc 1");
    CHECK(all[2] == Has("ash frame", "blue disc 2"));
    CHECK(all[4] == Has("elm frame", "blue disc 4"));
    const std::unique_ptr<Shape> back = co_await holders[3].call<&Holder::swap>(nullptr);
    CHECK(dynamic_cast<Disc&>(*back).owner == holders[3]);
  });
}

TEST_CASE("an array's class may be abstract, and only its elements with a pup are balanced") {
  everywhere([]() -> Task<> {
    const auto animals = Array<Animal>::create<Bird>(6);
    co_await animals[2].destroy();
    co_await animals.insert<Coral>(2);
    co_await balance(balancer::random);
    const Ints expected{2, 2, 0, 2, 2, 2};
    CHECK(co_await animals.gather<&Animal::legs>() == expected);
  });
}

}  // namespace shapes
