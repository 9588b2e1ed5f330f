#include <gtest/gtest.h>

#include <random>
#include <set>

#include "layer/checks/kernel_source.h"
#include "layer/checks/regions.h"

namespace clguard::checks {
namespace {

// What is sure of `a`, as letters: const, used, stored to, loaded first, by
// global id, bounded. Then the parameters that must be above 0.
std::string SureOf(const std::string& body, const char* type = "int") {
  const std::vector<Usage> usages =
      UsagesIn(std::string(
                   "#define pick(x, y) x\n#define leave if (i >= n) return;\n"
                   "#define guard leave\n#define next (i++)\n#define ONE "
                   "1\nkernel void k(global ") +
               type +
               "* a, global int* b, int n, float f, short s) { int i = "
               "get_global_id(0); " +
               body + "}")
          .at("k");
  const Usage& a = usages.at(0);
  std::string text;
  for (const auto& [holds, letter] :
       {std::pair{a.is_const && !a.loses_const, 'c'},
        {a.is_used, 'u'},
        {a.is_stored_to, 's'},
        {a.is_loaded_first, 'l'},
        {a.by_global_id, 'g'},
        {a.is_bounded, 'b'}}) {
    if (holds) text += letter;
  }
  for (const std::size_t each : a.if_positive) text += std::to_string(each);
  return text;
}

TEST(KernelSource, FindsPlainUses) {
  EXPECT_EQ(SureOf("a[i] = 1;"), "usg");
  EXPECT_EQ(SureOf("/* a[0] = 1; */ b[i] = a[i]; // a[1]++\r\n", "const int"),
            "culg");
  EXPECT_EQ(SureOf("a[i] += 1;"), "uslg");
  EXPECT_EQ(SureOf("a[i] = a[i] + ONE;"), "uslg");
  EXPECT_EQ(SureOf("REAL x = 1; b[i] = x, a[i] = x;"), "usg");
  EXPECT_EQ(SureOf("if (i < 9) b[i] = a[i]; a[i] = 1;"), "usg");
  EXPECT_EQ(SureOf("a[2 * i] = 1;"), "us");
  EXPECT_EQ(SureOf("if (i >= n) return; a[i] = 1;"), "usgb2");
  EXPECT_EQ(SureOf("if (i < n) { a[i] = 1; }"), "usgb2");
  EXPECT_EQ(SureOf("for (int j = 0; j < n; ++j) b[i] += a[j];"), "ul2");
}

TEST(KernelSource, IsSureOfNothingThatMayNotHappen) {
  for (const char* body : {"if (n) a[i] = 1;",
                           "if (i < n) return; a[i] = 1;",
                           "CHECK(i); a[i] = 1;",
                           "if (n) { if (i >= n) return; } a[i] = 1;",
                           "if (n) a = b; a[i] = 1;",
                           "b[i] = n ? a[i] : 0;",
                           "b[i] = pick(7, a[i]);",
                           "b[i] = ADD(7, a[i]);",
                           "for (int j = b[0]; j < n; ++j) a[j] = 1;",
                           "while (b[0]--) a[i] = 1;",
                           "\n#if X\na[i] = 1;\n#endif\n",
                           "{ int a[2]; a[0] = 1; }",
                           "switch (n) { case 1: a[i] = 1; }",
                           "leave int v = 1; a[i] = v;",
                           "guard int v = 1; a[i] = v;",
                           "b[next] = 1; a[i] = 1;",
                           "CHECK int v = 1; a[i] = v;",
                           "int v; CHECK v = 1; a[i] = v;",
                           "if (i >= f) return; a[i] = 1;",
                           "if (i < s) a[i] = 1;",
                           "n ? b[i] = 1, a[i] = 1 : 0;"}) {
    EXPECT_EQ(SureOf(body), "") << body;
  }
  EXPECT_EQ(SureOf("i %= 4; a[i] = 1;"), "us");
  EXPECT_EQ(SureOf("(i) %= 4; a[i] = 1;"), "us");
  EXPECT_EQ(SureOf("u8 j = get_global_id(0); a[j] = 1;"), "us");
  EXPECT_EQ(SureOf("int j = (u8)i; a[(u8)i] = 1;"), "us");
  EXPECT_EQ(SureOf("uchar j = get_global_id(0); a[j] = 1;"), "us");
  EXPECT_EQ(SureOf("((global int*)a)[i] = 1;", "const int"), "");
  EXPECT_EQ(SureOf("*(global int*)(a + i) = 1;", "const int"), "");
}

TEST(KernelSource, TakesNoStoreForALoad) {
  for (const char* body :
       {"a[i] = p.a;", "a[i].pos.x = 1;", "a[i].v[0] = 1;", "b[i] = a[i] = 0;",
        "b[i] = 1, a[i] = 2;", "a[i] = 1, b[i] = a[i];", "(a[i]) = 1;",
        "b[i] = fill(&(a[i]));", "b[i] = fill(a[i].v);", "a[i][0] = 1;",
        "a[i] = i == 0 ? 0 : a[i - 1];", "b[i] = vec_step(a[0]);"}) {
    EXPECT_EQ(SureOf(body).find('l'), std::string::npos) << body;
  }
}

TEST(KernelSource, KnowsThatAnAtomicSumLoads) {
  EXPECT_EQ(SureOf("atomic_inc(&a[b[i]]);"), "ul");
  EXPECT_EQ(SureOf("atomic_add(a, 1);"), "ul");
  EXPECT_EQ(SureOf("atomic_xchg(a, 1);"), "u");
}

TEST(KernelSource, KeepsConstThroughACastThatOnlyLoads) {
  for (const char* body :
       {"b[i] = (*(global int4*)(a + i)).x;", "b[i] = ((global int*)a)[i];"}) {
    EXPECT_EQ(SureOf(body, "const int"), "c") << body;
  }
  for (const char* body :
       {"b[i] = ((global int*)a)[i]++;", "p = &((global int*)a)[i];",
        "b[i] = *(global int*)a = 1;", "p = (global int*)a;"}) {
    EXPECT_EQ(SureOf(body, "const int"), "") << body;
  }
}

TEST(KernelSource, TellsWhenAnItemKeepsToItsElement) {
  const auto keeps = [](const std::string& body) {
    return UsagesIn(
               "#define left a[i - 1]\nkernel void k(global int* a) {"
               "int i = get_global_id(0);" +
               body + "}")["k"]
        .at(0)
        .only_by_global_id;
  };
  EXPECT_TRUE(keeps("a[i] = a[get_global_id(0)] + 1;"));
  for (const char* body :
       {"a[i] = a[i + 1];", "a[i] = left;", "a[i] = f(&a[i]);", "a[i] = *a;"}) {
    EXPECT_FALSE(keeps(body)) << body;
  }
}

TEST(KernelSource, TrustsNoDefinitionThatMayBeLeftOut) {
  const std::string kernel = "kernel void k(global int* a) { *a = 1; }\n";
  EXPECT_TRUE(UsagesIn("# if 0\n" + kernel + "#endif\n")["k"].empty());
  EXPECT_EQ(UsagesIn("#ifdef X\n#endif\n" + kernel)["k"].size(), 1U);
}

TEST(KernelSource, TakesAnyPartOfASource) {
  const std::string source =
      "kernel void k(global int* a, int n) { int i = get_global_id(0);"
      "if (i >= n) { return; } else for (int j = 0; j < n; ++j) *a = '\\''; }";
  for (std::size_t size = 0; size <= source.size(); ++size) {
    EXPECT_LE(UsagesIn(source.substr(0, size))["k"].size(), 2U);
  }
  EXPECT_TRUE(UsagesIn(source + source).at("k").empty());
  EXPECT_EQ(SureOf(std::string(1000, '{') + "a[i] = 1;"), "");
}

std::set<Address> BytesOf(const Region& region) {
  std::set<Address> bytes;
  AnyRow(region, [&](Address from, Address to) {
    while (from < to) bytes.insert(from++);
    return false;
  });
  return bytes;
}

TEST(Regions, AgreeWithSetsOfBytes) {
  std::mt19937 dice(1);
  const auto some = [&] {
    const std::size_t row = 1 + dice() % 5;
    const std::size_t rows = 1 + dice() % 3;
    const std::size_t pitch = row + dice() % 4;
    return Region::Box(dice() % 40, row, rows, 1 + dice() % 3, pitch,
                       pitch * rows + dice() % 6);
  };
  for (int round = 0; round < 5000; ++round) {
    const Region one = some();
    const Region other = some();
    const std::set<Address> first = BytesOf(one);
    std::optional<Address> common;
    std::optional<Address> missing;
    for (const Address byte : BytesOf(other)) {
      auto& found = first.contains(byte) ? common : missing;
      if (!found) found = byte;
    }
    ByteSet set;
    set.Add(one);
    const auto gap = set.FirstGap(other);
    ASSERT_EQ(FirstCommon(one, other), common);
    ASSERT_EQ(set.Meets(other), common.has_value());
    ASSERT_EQ(gap ? std::optional(gap->start) : std::nullopt, missing);
    ASSERT_FALSE(Covers(one, other) && missing);
  }
}

}  // namespace
}  // namespace clguard::checks
