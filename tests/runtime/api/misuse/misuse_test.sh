#!/bin/sh
# Has clang compare the errors in misuse.cpp with those that its comments expect.
set -eu
ln -s "$PWD" "$TEST_TMPDIR/amulet"
exec clang++-19 -std=c++20 -fsyntax-only -I"$TEST_TMPDIR" -ferror-limit=0 \
  -ftemplate-backtrace-limit=0 -w -Xclang -verify -Xclang -verify-ignore-unexpected=note "$1"
