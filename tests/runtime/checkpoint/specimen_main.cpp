// The specimen as a program of its own: `specimen save|compose|share FOLDER`, or
// `specimen churn FOLDER STEPS`.
#include <string>

#include "tests/runtime/checkpoint/specimen.hpp"

int main(int argc, char** argv) {
  return amulet::run(argc, argv, [](const amulet::Arguments& args) {
    constexpr std::size_t kOverOneBlock = 16'400;
    if (args.at(0) == "compose") return specimen::save_composed(args.at(1));
    if (args.at(0) == "share") return specimen::save_process_wide(args.at(1));
    return args.at(0) == "churn" ? specimen::churn(args.at(1), std::stoi(args.at(2)))
                                 : specimen::save(args.at(1), kOverOneBlock);
  });
}
