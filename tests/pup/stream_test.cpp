// Tests packing to a Sink and unpacking from a Source, across the ends of their buffers.
#include "tests/pup/properties.hpp"

namespace {

using amulet::detail::Packer;
using amulet::detail::stream_buffer_size;
using amulet::detail::Unpacker;
using properties::MemorySink;
using properties::MemorySource;

std::string random_text(samples::Random& random) {
  constexpr std::size_t sizes[] = {2, 100, stream_buffer_size / 2, stream_buffer_size - 8,
                                   2 * stream_buffer_size};
  const std::size_t size = sizes[random() % std::size(sizes)];
  std::string text(size + random() % 5 - 2, ' ');
  for (std::size_t i = 0; i < text.size(); i += 7) text[i] = static_cast<char>(random());
  return text;
}

}  // namespace

TEST_CASE("a stream holds the same bytes as a buffer, wherever its runs end") {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    samples::Random random(seed);
    std::vector<std::string> texts(12);
    for (std::string& text : texts) text = random_text(random);
    const Bytes bytes = properties::pack_streaming(texts);
    REQUIRE(static_cast<bool>(bytes == amulet::pack(texts)));
    std::vector<std::string> copy;
    properties::unpack_streaming(bytes, copy);
    REQUIRE(copy == texts);
  }
}

TEST_CASE("a large block streams straight from and into its vector") {
  const std::vector<double> block(stream_buffer_size, 1.5);
  MemorySink sink;
  Packer packer(sink);
  (packer | block).finish();
  CHECK(static_cast<const void*>(sink.runs.back().data()) == block.data());

  std::vector<double> copy;
  MemorySource source(sink.bytes);
  Unpacker(source, sink.bytes.size()) | copy;
  CHECK(copy == block);
  CHECK(static_cast<const void*>(source.runs.back().data()) == &copy[stream_buffer_size / 8 - 1]);
}

TEST_CASE("archives take turns on one stream, and each reads only its own bytes") {
  MemorySink sink;
  (Packer(sink) | std::string("first")).finish();
  const std::size_t first_size = sink.bytes.size();
  (Packer(sink) | 2.5).finish();

  MemorySource source(sink.bytes);
  std::string first;
  double second = 0;
  (Unpacker(source, first_size) | first).expect_end();
  CHECK(source.rest.size() == sizeof second);
  (Unpacker(source, sizeof second) | second).expect_end();
  CHECK(first == "first");
  CHECK(second == 2.5);
}

TEST_CASE("a stream that is too short or too long is refused") {
  const Bytes bytes(4);
  double wide = 0;
  char narrow = 0;
  CHECK(error_of([&] {
          properties::unpack_streaming(bytes, wide);
        }).starts_with("cannot unpack double: the input is too short"));
  CHECK(error_of([&] {
          properties::unpack_streaming(bytes, narrow);
        }).starts_with("cannot unpack char: 3 bytes left over"));
}

TEST_CASE("each outermost value unpacks alone") {
  const auto shared = std::make_shared<int>(9);
  MemorySink sink;
  (Packer(sink) | shared | shared).finish();
  const auto second = properties::View(sink.bytes).subspan(amulet::packed_size(shared));
  CHECK(*amulet::unpack<std::shared_ptr<int>>(second) == 9);
}
