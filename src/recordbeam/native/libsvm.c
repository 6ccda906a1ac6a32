/* LibSVM lines in their usual spelling. A line that is unusual or wrong is only reported, and the
 * plain parser beside the caller reads it or explains it. */
#include "loops.h"
#include "numbers.h"

typedef struct { int64_t index, value; } Pair;
typedef struct { Vec labels, indices, values; double weight; int64_t qid, flags; } Rows;

enum { HAS_WEIGHT = 1, HAS_QID = 2, UNUSUAL = 4 };

static inline int is_blank(uint8_t c) { return c == ' ' || c == '\t'; }
static inline int is_end(uint8_t c) { return is_break(c) || c == '#'; }

static inline Text integer(Text p, Text end, int64_t *value) {
    uint64_t v = 0;
    Text after = many_digits(p, end, &v);
    *value = (int64_t)v;
    return after == p || after - p > 18 ? NULL : after;
}

static int by_index(const void *a, const void *b) {
    int64_t x = ((const Pair *)a)->index, y = ((const Pair *)b)->index;
    return (x > y) - (x < y);
}

/* Sorts the pairs from `first` on. Fails on a repeated index. */
static int sort_pairs(Rows *r, size_t first) {
    size_t count = r->indices.count - first;
    Pair *pairs = r->indices.failed || r->values.failed ? NULL : malloc(count * sizeof *pairs);
    if (!pairs) return 0;
    int64_t *indices = r->indices.items + first, *values = r->values.items + first;
    int distinct = 1;
    for (size_t i = 0; i < count; i++) pairs[i] = (Pair){indices[i], values[i]};
    qsort(pairs, count, sizeof *pairs, by_index);
    for (size_t i = 0; i < count; i++) {
        indices[i] = pairs[i].index;
        values[i] = pairs[i].value;
        if (i && indices[i] == indices[i - 1]) distinct = 0;
    }
    free(pairs);
    return distinct;
}

static Text parse_line(Text line, Text p, Text end, int weights, Rows *r) {
    Text q = p;
    double value;
    while (!is_blank(*q) && !is_end(*q) && *q != ':') q++;
    if (*p != 'q' && (*q != ':' || (weights && p == line))) {
        int spaced = 0; /* After "12, ", a pair is a feature whose label is missing. */
        for (;;) {
            if (!(p = number(p, end, &value))) return NULL;
            push_double(&r->labels, value);
            if (*p != ',') break;
            for (p++; is_blank(*p); p++) spaced = 1;
        }
        if (*p == ':') {
            if (spaced || !(p = number(p + 1, end, &r->weight))) return NULL;
            r->flags |= HAS_WEIGHT;
        }
        if (!is_blank(*p) && !is_end(*p)) return NULL;
        while (is_blank(*p)) p++;
    }
    if (p[0] == 'q' && p[1] == 'i' && p[2] == 'd' && p[3] == ':') {
        if (!(p = integer(p + 4, end, &r->qid)) || (!is_blank(*p) && !is_end(*p))) return NULL;
        r->flags |= HAS_QID;
    }
    size_t first = r->indices.count;
    int sorted = 1;
    for (int64_t index, previous = -1;; previous = index) {
        while (is_blank(*p)) p++;
        if (is_end(*p)) break;
        if (!(p = integer(p, end, &index)) || *p != ':') return NULL;
        if (!(p = number(p + 1, end, &value)) || (!is_blank(*p) && !is_end(*p))) return NULL;
        sorted &= index > previous;
        push(&r->indices, index);
        push_double(&r->values, value);
    }
    return sorted || sort_pairs(r, first) ? p : NULL;
}

/* Of the pairs from `first` on, keeps those with the least and the greatest index. */
static void keep_ends(Rows *r, size_t first) {
    if (r->indices.failed || r->values.failed || r->indices.count <= first + 2) return;
    r->indices.items[first + 1] = r->indices.items[r->indices.count - 1];
    r->values.items[first + 1] = r->values.items[r->values.count - 1];
    r->indices.count = r->values.count = first + 2;
}

/* parse_libsvm(text, weights, ends_only) -> (rows, labels, indices, values, line count).
 * `rows` has, for each line that holds one: the lines before it, its offset, its flags, the ends
 * of its labels and of its pairs, its qid and its weight (a double). With `weights`, a pair that
 * opens a line is label:weight. */
PyObject *parse_libsvm(PyObject *self, PyObject *args) {
    PyObject *bytes; /* Immutable, so the final line break stays. */
    int weights, ends_only;
    if (!PyArg_ParseTuple(args, "Spp", &bytes, &weights, &ends_only)) return NULL;
    Py_ssize_t size = PyBytes_Size(bytes);
    Text base = (Text)PyBytes_AsString(bytes), end = base + size;
    if (size && !is_break(end[-1])) return PyErr_Format(PyExc_ValueError, "no final line break");
    Vec rows = {0};
    Rows r = {{0}};
    int64_t line = 0;
    Py_BEGIN_ALLOW_THREADS
    for (Text start = base; start < end; line++) {
        Text p = start;
        while (is_blank(*p)) p++;
        if (!is_end(*p)) {
            size_t labels = r.labels.count, indices = r.indices.count, values = r.values.count;
            r.weight = 1;
            r.qid = r.flags = 0;
            if (!(p = parse_line(start, p, end, weights, &r))) {
                r.labels.count = labels;
                r.indices.count = indices;
                r.values.count = values;
                r.flags = UNUSUAL;
                p = start;
            }
            if (ends_only) keep_ends(&r, indices);
            int64_t facts[] = {line, start - base, r.flags, (int64_t)r.labels.count,
                               (int64_t)r.indices.count, r.qid};
            for (int i = 0; i < 6; i++) push(&rows, facts[i]);
            push_double(&rows, r.weight);
        }
        while (!is_break(*p)) p++;
        start = p + 1 + (*p == '\r' && p + 1 < end && p[1] == '\n');
    }
    Py_END_ALLOW_THREADS
    return Py_BuildValue("NNNNL", vec_finish(&rows), vec_finish(&r.labels), vec_finish(&r.indices),
                         vec_finish(&r.values), (long long)line);
}
