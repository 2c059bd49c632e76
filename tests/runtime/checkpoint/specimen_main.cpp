// The specimen as a program of its own: `specimen save|run FOLDER`, or `specimen churn FOLDER
// STEPS`.
#include <string>

#include "tests/runtime/checkpoint/specimen.hpp"

int main(int argc, char** argv) {
  return amulet::run(argc, argv, [](const amulet::Arguments& args) {
    if (args.at(0) == "churn") return specimen::churn(args.at(1), std::stoi(args.at(2)));
    return args.at(0) == "save" ? specimen::save(args.at(1)) : specimen::run(args.at(1));
  });
}
