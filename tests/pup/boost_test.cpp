// Tests types written for Boost.Serialization. Like a user's file, it includes no Boost archive.
#include "tests/pup/properties.hpp"
// An export must follow Amulet's headers, as it must follow any archive's.
#include <boost/numeric/ublas/vector_sparse.hpp>
#include <boost/serialization/base_object.hpp>
#include <boost/serialization/export.hpp>
#include <boost/serialization/map.hpp>
#include <boost/serialization/shared_ptr.hpp>
#include <boost/serialization/split_free.hpp>
#include <boost/serialization/split_member.hpp>
#include <boost/serialization/string.hpp>
#include <boost/serialization/vector.hpp>
#include <boost/serialization/version.hpp>
#include <boost/serialization/weak_ptr.hpp>
#include <optional>

namespace legacy {

struct Member {
  void serialize(auto& archive, unsigned /*version*/) { archive & name & scores; }
  auto fields() { return std::tie(name, scores); }
  std::string name;
  std::map<int, double> scores;
  void* cache = nullptr;
};

class Private {
 public:
  auto fields() { return std::tie(values_); }

 private:
  friend class boost::serialization::access;
  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive& BOOST_SERIALIZATION_NVP(values_);
  }
  std::vector<int> values_;
};

class Hidden {
 public:
  explicit Hidden(std::string value) : value_(std::move(value)) {}
  bool operator==(const Hidden&) const = default;

 private:
  friend class boost::serialization::access;
  Hidden() = default;
  void serialize(auto& archive, unsigned /*version*/) { archive & value_; }
  std::string value_;
};

class Split {
 public:
  auto fields() { return std::tie(value_); }

 private:
  friend class boost::serialization::access;
  void save(auto& archive, unsigned /*version*/) const { archive << std::to_string(value_); }
  void load(auto& archive, unsigned /*version*/) {
    std::string text;
    archive >> text;
    value_ = std::stoi(text);
  }
  BOOST_SERIALIZATION_SPLIT_MEMBER()
  int value_ = 0;
};

template <int Kind>
struct Outside {
  auto fields() { return std::tie(value); }
  long value = 0;
  void* cache = nullptr;
};
using Free = Outside<0>;
using FreeInBoost = Outside<1>;
using FreeSplit = Outside<2>;

template <class Archive>
void serialize(Archive& archive, Free& x, unsigned /*version*/) {
  archive & x.value;
}

template <unsigned Version>
struct Versioned {
  void serialize(auto& archive, unsigned version) {
    seen = version;
    archive & id;
    if (version >= 2) archive & note;
  }
  int id = 0;
  std::string note = "none";
  unsigned seen = 0;
};

struct Shape {
  virtual ~Shape() = default;
  [[nodiscard]] virtual int area() const = 0;
  void serialize(auto& archive, unsigned /*version*/) { archive & name; }
  std::string name;
};

template <int Corners>
struct Polygon : Shape {
  explicit Polygon(int length = 0) : side(length) { name = std::to_string(Corners); }
  [[nodiscard]] int area() const override { return Corners * side; }
  void serialize(auto& archive, unsigned /*version*/) {
    archive& boost::serialization::base_object<Shape>(*this) & side;
  }
  int side;
};
using Triangle = Polygon<3>;
using Square = Polygon<4>;
using Unexported = Polygon<5>;

struct Vertex {
  void serialize(auto& archive, unsigned /*version*/) { archive & id & edges & parent & favourite; }
  int id = 0;
  std::vector<std::shared_ptr<Vertex>> edges;
  std::weak_ptr<Vertex> parent;
  Vertex* favourite = nullptr;
};

/// Has no default constructor.
struct Constructed {
  explicit Constructed(int given) : id(given) {}
  void serialize(auto& /*archive*/, unsigned /*version*/) {}
  int id;
};
template <class Archive>
void save_construct_data(Archive& archive, const Constructed* x, unsigned /*version*/) {
  archive << x->id;
}
template <class Archive>
void load_construct_data(Archive& archive, Constructed* x, unsigned /*version*/) {
  int id = 0;
  archive >> id;
  ::new (x) Constructed(id);
}

struct Lopsided {
  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & loaded;
    for (int i = 0; i < (Archive::is_loading::value ? loaded : 1); ++i) archive & filler;
  }
  int loaded = 0;
  int filler = 0;
};

/// Packs Boost values that all have one address.
struct Temporaries {
  void pup(auto& p) {
    for (int& id : ids) {
      Vertex vertex{id};
      p | vertex;
      id = vertex.id;
    }
  }
  int ids[3] = {};
};

struct Mixed {
  int before;
  std::vector<Member> members;
  std::optional<Split> split;
  std::unique_ptr<Private> owned;
  auto fields() { return std::tie(before, members, split, owned); }
};

/// Its `serialize` has nothing to do with Boost.
struct Printable {
  [[nodiscard]] std::string serialize() const { return std::to_string(value); }
  int value;
};

}  // namespace legacy

namespace boost::serialization {
template <class Archive>
void serialize(Archive& archive, legacy::FreeInBoost& x, unsigned /*version*/) {
  archive & x.value;
}
template <class Archive>
void save(Archive& archive, const legacy::FreeSplit& x, unsigned /*version*/) {
  archive << x.value;
}
template <class Archive>
void load(Archive& archive, legacy::FreeSplit& x, unsigned /*version*/) {
  archive >> x.value;
}
}  // namespace boost::serialization

BOOST_SERIALIZATION_SPLIT_FREE(legacy::FreeSplit)
BOOST_CLASS_VERSION(legacy::Versioned<1>, 1)
BOOST_CLASS_VERSION(legacy::Versioned<2>, 2)
BOOST_CLASS_EXPORT(legacy::Triangle)
BOOST_CLASS_EXPORT(legacy::Square)

namespace legacy {

TEST_CASE("every form of serialize works unchanged") {
  check_types<Member, Private, Split, Free, FreeInBoost, FreeSplit, Mixed>();
  CHECK(amulet::packed_size(Printable{3}) == sizeof(int));
}

TEST_CASE("a default constructor may be open to Boost alone") {
  const Hidden x(std::string(40, 'x'));
  CHECK(round_trip(x) == x);
  CHECK(round_trip(std::vector{x, Hidden("y")}) == std::vector{x, Hidden("y")});
}

TEST_CASE("an object behind a pointer may have no default constructor") {
  CHECK(round_trip(std::make_unique<Constructed>(6))->id == 6);
}

TEST_CASE("a Boost container with a serialize is not taken for a standard one") {
  boost::numeric::ublas::mapped_vector<double> sparse(1'000'000);
  sparse(777) = 1.5;
  const auto copy = round_trip(sparse);
  CHECK(copy.size() == 1'000'000);
  CHECK(copy.nnz() == 1);
  CHECK(copy(777) == 1.5);
}

TEST_CASE("a serialize is told the class version that was saved") {
  const auto upgraded = amulet::unpack<Versioned<2>>(amulet::pack(Versioned<1>{5, "dropped"}));
  CHECK(upgraded.seen == 1);
  CHECK(upgraded.id == 5);
  CHECK(upgraded.note == "none");
  CHECK(round_trip(Versioned<2>{5, "kept"}).note == "kept");
}

TEST_CASE("a pointer to a base brings its exported class") {
  std::vector<std::unique_ptr<Shape>> shapes(3);
  shapes[0] = std::make_unique<Triangle>(5);
  shapes[2] = std::make_unique<Square>(7);
  const auto copy = round_trip(shapes);
  CHECK(copy[0]->area() == 15);
  CHECK(!copy[1]);
  CHECK(copy[2]->area() == 28);
  CHECK(copy[2]->name == "4");

  const std::unique_ptr<Shape> stranger = std::make_unique<Unexported>();
  CHECK_THROWS_WITH_AS(amulet::pack(stranger), doctest::Contains("BOOST_CLASS_EXPORT"),
                       amulet::Error);
}

TEST_CASE("pointers to an object and to its base still share it") {
  const auto square = std::make_shared<Square>(2);
  const auto [derived, base, weak] = round_trip(
      std::tuple(square, std::shared_ptr<const Shape>(square), std::weak_ptr<Shape>(square)));
  CHECK(base->area() == 8);
  CHECK(base.get() == derived.get());
  CHECK(weak.lock().get() == derived.get());
  CHECK(derived.use_count() == 2);
}

TEST_CASE("a random graph keeps its shape, through pup's pointers and Boost's") {
  for (std::uint64_t seed = 0; seed < 25; ++seed) {
    CAPTURE(seed);
    samples::Random random(seed);
    std::vector<std::shared_ptr<Vertex>> graph(12);
    for (int id = 0; auto& vertex : graph) vertex = std::make_shared<Vertex>(Vertex{id++});
    for (const auto& vertex : graph) {
      for (int to = 0; to < vertex->id; ++to) {
        if (random() % 3 == 0) vertex->edges.push_back(graph[to]);
      }
      vertex->parent = graph[random() % graph.size()];
      vertex->favourite = graph[random() % graph.size()].get();
    }
    const auto copy = round_trip(graph);
    for (const auto& vertex : graph) {
      const Vertex& twin = *copy.at(vertex->id);
      REQUIRE(twin.id == vertex->id);
      REQUIRE(copy[twin.id].use_count() == vertex.use_count());
      REQUIRE(twin.parent.lock().get() == copy[vertex->parent.lock()->id].get());
      REQUIRE(twin.favourite == copy[vertex->favourite->id].get());
      REQUIRE(twin.edges.size() == vertex->edges.size());
      for (std::size_t i = 0; i < twin.edges.size(); ++i) {
        REQUIRE(twin.edges[i].get() == copy[vertex->edges[i]->id].get());
      }
    }
  }
}

TEST_CASE("temporaries at one address are not taken for one object") {
  const Temporaries copy = round_trip(Temporaries{{4, 5, 6}});
  CHECK(std::vector(copy.ids, copy.ids + 3) == std::vector{4, 5, 6});
}

TEST_CASE("a value of many chunks streams") {
  Member large;
  for (int i = 0; i < 20'000; ++i) large.scores[i] = i / 3.0;
  Member copy;
  properties::unpack_streaming(properties::pack_streaming(large), copy);
  CHECK(copy.scores == large.scores);
  CHECK(round_trip(large).scores == large.scores);
}

TEST_CASE("every damaged bit is noticed before Boost reads it") {
  const Bytes bytes = amulet::pack(Member{"name", {{1, 2.0}}});
  for (std::size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    CAPTURE(bit);
    Bytes changed = bytes;
    changed[bit / 8] ^= std::byte{1} << bit % 8;
    REQUIRE(error_of([&] {
              amulet::unpack<Member>(changed);
            }).starts_with("cannot unpack legacy::Member: the input is "));
  }
}

TEST_CASE("a serialize that loads more or less than it saved is named") {
  CHECK(error_of([] { round_trip(Lopsided{0}); }) ==
        "cannot unpack legacy::Lopsided: its serialize loads less than was saved");
  CHECK(error_of([] { round_trip(Lopsided{2}); }) ==
        "cannot unpack legacy::Lopsided: its serialize loads more than was saved");
}

}  // namespace legacy
