/* Cutting texts into words and counting them. features/bags.py has the plain twin. */
#include "loops.h"

typedef struct { uint32_t tag, id; } Slot; /* id counts from 1, so that 0 is a free slot. */
typedef struct { int32_t start, length, row, at; } Word; /* `at`: its last place in the output. */

typedef struct {
    Slot *slots;
    Word *words; /* Room for half as many as there are slots. */
    size_t size, count;
} Table;

static int table_grow(Table *t) {
    size_t size = t->size ? t->size * 2 : 4096;
    Word *words = realloc(t->words, size / 2 * sizeof(Word));
    if (!words) return 0;
    t->words = words;
    Slot *slots = calloc(size, sizeof(Slot));
    if (!slots) return 0;
    for (size_t i = 0; i < t->size; i++) {
        if (!t->slots[i].id) continue;
        size_t at = t->slots[i].tag & (size - 1);
        while (slots[at].id) at = (at + 1) & (size - 1);
        slots[at] = t->slots[i];
    }
    free(t->slots);
    t->slots = slots;
    t->size = size;
    return 1;
}

/* The first `length` bytes, at most 8. It may read all 8. */
static inline uint64_t head(const uint8_t *p, int64_t length) {
    return length >= 8 ? load64(p) : load64(p) & (((uint64_t)1 << 8 * length) - 1);
}

static inline uint32_t hash_word(const uint8_t *p, int64_t length) {
    uint64_t h = 0;
    for (int64_t i = 0; i < length; i += 8) {
        h = (h ^ head(p + i, length - i)) * 0x9E3779B97F4A7C15;
        h ^= h >> 32;
    }
    return (uint32_t)(h * 0x9E3779B97F4A7C15 >> 32);
}

static inline int same(const uint8_t *a, const uint8_t *b, int64_t length) {
    return length <= 8 ? head(a, length) == head(b, length) : !memcmp(a, b, length);
}

/* The code point at *p, which it steps over. Broken UTF-8 gives some value and stays in bounds. */
static inline uint32_t decode(const uint8_t **p, const uint8_t *end) {
    uint32_t c = *(*p)++;
    if (c < 0x80) return c;
    int more = 1 + (c >= 0xE0) + (c >= 0xF0);
    c &= 0x3F >> more;
    while (more-- && *p < end) c = c << 6 | (*(*p)++ & 0x3F);
    return c;
}

static inline uint8_t *encode(uint8_t *out, uint32_t c) {
    if (c < 0x80) {
        *out++ = c;
        return out;
    }
    int more = 1 + (c >= 0x800) + (c >= 0x10000);
    *out++ = (uint8_t)(0xFF80 >> more) | c >> 6 * more;
    while (more--) *out++ = 0x80 | (c >> 6 * more & 0x3F);
    return out;
}

/* count_words(data, int32 offsets, uint32 letters, ends, ids, counts, spelling, bounds)
 *
 * A word is two or more code points c with letters[c] != 0, and is spelled with those letters.
 * Each row's distinct words go to int32 `ids` and `counts`, up to int64 ends[row]. Word i is
 * spelling[bounds[i] : bounds[i + 1]], with int32 bounds. Returns the number of words. */
PyObject *count_words(PyObject *self, PyObject *args) {
    Py_buffer data, offsets, letters, ends, ids, counts, spelling, bounds;
    if (!PyArg_ParseTuple(args, "y*y*y*w*w*w*w*w*", &data, &offsets, &letters, &ends, &ids,
                          &counts, &spelling, &bounds))
        return NULL;
    int64_t rows = ends.len / 8, known = letters.len / 4, room = ids.len / 4, used = 0;
    int ok = offsets.len / 4 > rows && counts.len >= ids.len && bounds.len / 4 > room
        && known >= 128 && spelling.len >= 16 && spelling.len <= INT32_MAX && room <= INT32_MAX;
    Table table = {0};
    int enough = table_grow(&table);
    Py_BEGIN_ALLOW_THREADS
    const uint32_t *letter = letters.buf;
    int32_t *id_of = ids.buf, *count_of = counts.buf, *bound = bounds.buf;
    /* A word is spelled out after the known ones, and stays there if it is new. */
    uint8_t *const first = spelling.buf, *const last = first + spelling.len - 16, *fresh = first;
    if (ok) bound[0] = 0;
    for (int64_t row = 0; ok && enough && row < rows; row++) {
        int64_t start = load32((const uint8_t *)offsets.buf + 4 * row);
        int64_t size = load32((const uint8_t *)offsets.buf + 4 * row + 4) - start;
        if (!(ok = inside(start, size, data.len))) break;
        const uint8_t *p = (const uint8_t *)data.buf + start, *end = p + size;
        while (p < end) {
            uint8_t *out = fresh;
            int64_t characters = 0;
            while (p < end && out < last) {
                uint32_t c = decode(&p, end);
                if (c >= known || !letter[c]) break;
                out = encode(out, letter[c]);
                characters++;
            }
            if (!(ok = out < last)) break;
            if (characters < 2) continue;
            if (!(ok = used < room)) break;

            int64_t length = out - fresh;
            uint32_t tag = hash_word(fresh, length);
            size_t at = tag & (table.size - 1);
            Word *word = NULL;
            for (; table.slots[at].id; at = (at + 1) & (table.size - 1)) {
                Word *other = table.words + table.slots[at].id - 1;
                if (table.slots[at].tag == tag && other->length == length
                    && same(first + other->start, fresh, length)) {
                    word = other;
                    break;
                }
            }
            if (!word) {
                word = table.words + table.count++;
                *word = (Word){(int32_t)(fresh - first), (int32_t)length, -1, 0};
                table.slots[at] = (Slot){tag, (uint32_t)table.count};
                fresh = out;
                bound[table.count] = (int32_t)(fresh - first);
            }
            if (word->row != row) {
                word->row = (int32_t)row;
                word->at = (int32_t)used++;
                id_of[word->at] = (int32_t)(word - table.words);
                count_of[word->at] = 0;
            }
            count_of[word->at]++;
            if (2 * table.count == table.size && !(enough = table_grow(&table))) break;
        }
        ((int64_t *)ends.buf)[row] = used;
    }
    Py_END_ALLOW_THREADS
    free(table.slots);
    free(table.words);
    Py_buffer *buffers[] = {&data, &offsets, &letters, &ends, &ids, &counts, &spelling, &bounds};
    for (int i = 0; i < 8; i++) PyBuffer_Release(buffers[i]);
    if (!enough) return PyErr_NoMemory();
    return ok ? PyLong_FromSize_t(table.count) : PyErr_Format(PyExc_ValueError, "out of bounds");
}
