#!/usr/bin/env -S python3 -B
"""Checks graph's counts, the forms of file that it reads, and what it says of bad ones."""

import itertools
import random
import unittest
from collections import defaultdict
from pathlib import Path

from support import AppTest, values

# Four vertices all joined, a triangle with a tail, and a lone edge.
EDGES = [*itertools.combinations([1, 2, 3, 4], 2), (5, 6), (6, 7), (7, 5), (7, 8), (10, 9)]
COUNTS = [10, 11, 3, 5]
BANNER = "%%MatrixMarket matrix coordinate pattern symmetric\n"


def lines(form, edges=EDGES):
    return "".join(form.format(a, b, row=row) for row, (a, b) in enumerate(edges))


def counts(output):
    return [int(values(output)[name]) for name in ["vertices", "edges", "components", "triangles"]]


def count_plainly(edges, vertices=()):
    near = defaultdict(set, {vertex: set() for vertex in vertices})
    for a, b in edges:
        near[a].update({b} - {a})
        near[b].update({a} - {b})
    unseen, components = set(near), 0
    while unseen:
        components += 1
        front = {unseen.pop()}
        while front:
            front = {b for a in front for b in near[a] if b in unseen}
            unseen -= front
    corners = sum(len(near[a] & near[b]) for a in near for b in near[a])
    return [len(near), sum(map(len, near.values())) // 2, components, corners // 6]


def rmat(scale, factor, seed):
    def scramble(x):
        for shift, odd in [(30, 0xbf58476d1ce4e5b9), (27, 0x94d049bb133111eb), (31, 1)]:
            x %= 2 ** 64
            x = (x ^ x >> shift) * odd
        return x

    quadrants = [0] * 57 + [1] * 19 + [2] * 19 + [3] * 5
    for number in range(factor << scale):
        stream, a, b = scramble(scramble(seed) + number), 0, 0
        for bit in range(scale):
            quadrant = quadrants[scramble(stream + bit) % 100]
            a, b = 2 * a + quadrant // 2, 2 * b + quadrant % 2
        yield a, b


class Graph(AppTest):
    app = "graph"

    def read(self, text, flags="+p2", code=0):
        Path("edges").write_bytes(text if isinstance(text, bytes) else text.encode())
        output = self.run_app(f"edges {flags}", code=code)
        return output if code else counts(output)

    def test_an_edge_list_means_the_same_in_any_form(self):
        plain = lines("{} {}\n")
        forms = [
            plain, plain.rstrip(), "\ufeff" + plain, plain + lines("{1} {0}\n{0} {0}\n") + plain,
            *map(lines, ["{}\t{}\n", "{},{}\n", "{};{};0,5\n", " {} , {} \n", '"{}","{}"\n',
                         "{} {}\r\n", "{} {}\r", "\n \t\n{}   {}\n", "{},{},\n,,\n", "{} {} 0\n",
                         "{}.0 00{}\n", "# 1 5\n% 1 5\n// 1 5\n{} {} # 1 5\n",
                         "{} {} {{'weight': 2}}\n", "{:.18e} {:.18e}\n"]),
            "# A graph\nFrom To\n" + plain,
            "Id,Label,Source,Target\n" + lines('{row},"a, b",{},{}\n'),
            ",u,v\n" + lines("{row},{},{}\n"),
            "a\tb\tnote\n" + lines("{}\t{}\tany words {row}\n"),
            "Edge ID,Source,Target\n" + lines("{row},{},{}\n"),
            "id,source_id,target_id\n" + lines("{row},{},{}\n"),
            "Node 1,Node 2\n" + lines("{},{}\n"), "Node 1\tNode 2\n" + lines("{}\t{}\n"),
            "From Node To Node\n" + plain, "Edges\n" + plain,
            '"from" "to"\n' + lines('"{row}" {} {}\n'),  # R's write.table, and its write.csv.
            '"","V1","V2","weight"\n' + lines('"{row}",{},{},7\n'),
            "Source,Target,Type,Id,Label,timeset,Weight\n" + lines("{},{},Directed,{row},,,1.0\n"),
            "sep=;\n;;\nName;Colour;From;To;Cost\n" + lines("C# {row};#ff0000;{};{};0,5\n"),
            "label\tnote\tsrc\tdst\n" + lines("a b\t\t{}\t{}\n"),
            "note,source,target\r\n" + lines('"say ""1,5""\r\n1,5\n",{},{}\r\n'),
            "note,source,target\n" + lines('"' + "1,5\n" * 20000 + '",{},{}\n'),
            lines('# 5" wide\n{} {} # "open\n'), lines("{},{} # 1,5\n"),
            lines("{} {}\n", [(a - 1, b - 1) for a, b in EDGES]),
            lines("{} {}\n", [(2 ** 64 - 1 - (a - 1 << 32), 2 ** 64 - 1 - (b - 1 << 32))
                              for a, b in EDGES]),
        ]
        for text in forms:
            with self.subTest(text[:40]):
                self.assertEqual(self.read(text), COUNTS)
        self.assertEqual(counts(self.run_app("/dev/stdin", input=plain.encode())), COUNTS)
        self.assertEqual(self.read("# Nothing\n"), [0, 0, 0, 0])

    def test_a_matrix_counts_its_isolated_vertices_and_zeros_but_not_its_diagonal(self):
        real = "%%matrixmarket MATRIX Coordinate real general\r\n% 1 2\r\n\r\n13 13 23\r\n"
        for text in [BANNER + "13 13 11\n" + lines("{} {}\n"),
                     real + lines("{0} {1} 0\r\n{1} {0} -1e3\r\n") + "12 12 1.5"]:
            self.assertEqual(self.read(text), [13, 11, 6, 5])

    def test_a_file_of_many_blocks_gives_the_same_counts_however_it_is_run(self):
        chance = random.Random(1)
        ids = [chance.getrandbits(64) for _ in range(12000)]
        edges = list(zip(ids[:4000], ids[1:]))  # A long path, and a sparse band.
        edges += [(ids[a], ids[a - chance.randrange(6)]) for a in
                  (chance.randrange(5000, 12000) for _ in range(12000))]
        chance.shuffle(edges)
        expected = count_plainly(edges)
        for flags in ["+p1", "+p3", "+p3 +chaos 1", "+p61 +simulate 1 +chaos 1"]:
            with self.subTest(flags):
                self.assertEqual(self.read(lines("{},{}\r\n", edges), flags), expected)
        self.assertEqual(counts(self.launch("edges +p3", tcp=True)), expected)

    def test_an_rmat_graph_is_the_same_on_any_number_of_pes(self):
        expected = count_plainly(rmat(9, 8, 5), range(512))
        for flags in ["+p1", "+p2", "+p13 +simulate 1 +via edges=streaming:router=mesh2d",
                      *(f"+p7 +simulate {seed} +chaos {seed}" for seed in range(5))]:
            with self.subTest(flags):
                output = self.run_app(f"--rmat 9 --edge-factor 8 --seed 5 {flags}")
                self.assertEqual(counts(output), expected)

    def test_a_malformed_file_is_refused_with_the_line_at_fault(self):
        for text, said in [
            ("# Note\n\n1 2\r\n3 x\n",
             'line 4: expected a vertex, a whole number from 0 to 2^64 - 1, not "x"'),
            ("1 2\n3\n", "line 2: expected a vertex in column 2"),
            ("1,,2\n", "line 1: expected a vertex in column 2"),
            ("x 2\n", 'line 1: expected a vertex'),
            ("a b\nc d\n1 2\n", "line 2: a second line of words"),
            ("1,2\n#N/A,3\n", 'not "#N/A"'),
            ("1 1.23457E+11\n", 'not "1.23457E+11"'),
            ("1 -2\n", 'not "-2"'),
            ("1 2.5\n", 'not "2.5"'),
            ("1,000 2\n", 'not "000 2"'),
            (f"1 {2 ** 64}\n", f'not "{2 ** 64}"'),
            ("1 2 3 4\n2 3\n", "line 2: 2 columns, where the first edge has 4"),
            ("", "is empty"),
            ("1,2\n3 4\n", "line 2: its separator is not that of the lines above"),
            ("from to\n1 10 20\n", "line 2: 3 columns, where the header has 2"),
            ("from to weight\n1 10 20 5\n", "line 2: 4 columns, where the header has 3"),
            ("name,source,target\nx,1,2\ny,3,4,5\n", "line 3: 4 columns, where the header has 3"),
            ("id,author,reader\n1,2,3\n", "does not tell which columns hold an edge"),
            ('u,v,note\n1,2,"open\n2,3,x\n', "line 2: a quote is never closed"),
            ('u,v,note\n1,2,x\n1,2,"open\n2,3,"x"\n', "line 3: a quote is never closed"),
            ("1 2\r\n" * 150001 + "oops\r\n" * 150000, "line 150002: "),
            ("1 2\n" + "1" * 300000, "line 2: over 262144 bytes long"),
            ("1 2\n".encode("utf-16"), "not plain text"),
            (BANNER, "ends before the line with the matrix's size"),
            (BANNER + "3 4 1\n1 2\n", "line 2: a graph's matrix is square, and this is 3 x 4"),
            (BANNER + "3 3 1\n0 2\n", "line 3: vertex 0 is outside 1 to 3"),
            (BANNER + "3 3 1\n1 4\n", "line 3: vertex 4 is outside 1 to 3"),
            (BANNER + "3 3 2\n1 2\n", "says that it has 2 entries, but has 1"),
            ("%%MatrixMarket matrix array real general\n1 1\n1\n", '"matrix coordinate"'),
        ]:
            with self.subTest(text[:40]):
                self.assertIn(said, self.read(text, code=1))

    def test_bad_arguments_are_named(self):
        self.assert_refused({"": "either a FILE or --rmat", "a --rmat 3": "either a FILE or --rmat",
                             "a b": 'unexpected argument "b"', "a --seed 1": "only to --rmat",
                             "--rmat 41": "from 0 to 40"})
        self.assert_refused({"absent": "cannot open absent: No such file", ".": "Is a directory"},
                            code=1)


if __name__ == "__main__":
    unittest.main()
