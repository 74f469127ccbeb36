// Reads what recipes.ts has compiled.
#pragma once

#include <algorithm>
#include <istream>

#include "support.h"

namespace offramp::test {

// One call of u32, and each engine's program for it.
struct Shape {
  struct Compiled {
    std::vector<double> words;
    std::vector<size_t> peers;
    std::string balance;
  };

  std::string collective, signature;
  size_t count, root;
  bool in_place;
  std::vector<Compiled> engines;

  bool eager() const { return engines[0].words[0] == 1; }
};

// A kind of group, with the calls and copies that it can make.
struct Recipe {
  std::vector<size_t> engine_of;
  size_t engines, chunk_bytes, copy_bytes;
  uint32_t window, stripes;
  std::vector<double> whole_copy, sending_half, receiving_half;
  std::vector<Shape> shapes;
};

inline std::vector<Recipe> recipes;

template <typename Item>
Item Next(std::istream& in) {
  Item item{};
  CHECK(in >> item, "the recipes end early");
  return item;
}

template <typename Item>
std::vector<Item> NextList(std::istream& in) {
  std::vector<Item> items(Next<size_t>(in));
  for (Item& item : items) item = Next<Item>(in);
  return items;
}

inline std::string NextBytes(std::istream& in) {
  const std::vector<size_t> bytes = NextList<size_t>(in);
  return {bytes.begin(), bytes.end()};
}

inline void ReadRecipes(std::istream& in) {
  recipes.resize(Next<size_t>(in));
  for (Recipe& recipe : recipes) {
    recipe.engine_of = NextList<size_t>(in);
    recipe.engines = *std::max_element(recipe.engine_of.begin(), recipe.engine_of.end()) + 1;
    in >> recipe.chunk_bytes >> recipe.window >> recipe.stripes >> recipe.copy_bytes;
    for (auto* words : {&recipe.whole_copy, &recipe.sending_half, &recipe.receiving_half})
      *words = NextList<double>(in);
    recipe.shapes.resize(Next<size_t>(in));
    for (Shape& shape : recipe.shapes) {
      in >> shape.collective >> shape.count >> shape.root >> shape.in_place;
      shape.signature = NextBytes(in);
      for (size_t engine = 0; engine < recipe.engines; engine++) {
        shape.engines.push_back({NextList<double>(in), NextList<size_t>(in), NextBytes(in)});
      }
    }
  }
}

// Large chunks are slow under a sanitizer, so most rounds take small ones.
inline const Recipe& SmallRecipe() {
  for (;;) {
    if (const Recipe& recipe = Pick(recipes); recipe.chunk_bytes <= 4096) return recipe;
  }
}

inline const Recipe& AnyRecipe() { return OneIn(3) ? Pick(recipes) : SmallRecipe(); }

}  // namespace offramp::test
