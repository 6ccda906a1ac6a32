/* Columns of tensors to framed Record messages: one pass to measure, one to write. */
#include "loops.h"

enum { FLOAT32 = 0x12, FLOAT64 = 0x1A, INT32 = 0x3A };

typedef struct {
    int map_tag, type_tag, key_size; /* key_size is 0 for a dense tensor */
    long long inner;                 /* if not 0, the shape starts with count / inner */
    Py_buffer name, values, offsets, keys, shape;
} Stack;

/* One tensor of one record: its items, and the bytes of each packed field. */
typedef struct { int64_t first, count, values, keys, shape; int small_values, small_keys; } Size;

static inline int varint_size(uint64_t v) {
    if (v < 1 << 14) return 1 + (v >= 1 << 7);
    int size = 1;
    while (v >>= 7) size++;
    return size;
}

static inline int64_t field_size(int64_t length) { return 1 + varint_size(length) + length; }
static inline int64_t packed_size(int64_t length) { return length ? field_size(length) : 0; }

static inline int64_t tensor_size(const Size *z) {
    return packed_size(z->values) + packed_size(z->keys) + packed_size(z->shape);
}

static inline int64_t entry_size(const Stack *s, const Size *z) {
    return field_size(s->name.len) + field_size(field_size(tensor_size(z)));
}

/* An int32 is sign-extended, as protobuf asks. */
static inline uint64_t integer(const uint8_t *items, int size, int64_t i) {
    return size == 4 ? (uint64_t)(int64_t)(int32_t)load32(items + 4 * i) : load64(items + 8 * i);
}

/* The bytes after the first in the varint of a value below 2^28. */
static inline int32_t extra_bytes(int32_t v) {
    return (v >= 1 << 7) + (v >= 1 << 14) + (v >= 1 << 21);
}

/* The usual items, int32s below 2^28, take a loop without branches, which compilers vectorise. */
WIDE_VECTORS
static int64_t varints_size(const uint8_t *items, int size, const Size *z, int *small) {
    *small = 0;
    if (size == 4 && z->count <= MAX_PAYLOAD) {
        uint32_t total = (uint32_t)z->count, bits = 0;
        for (int64_t i = 0; i < z->count; i++) {
            uint32_t v = load32(items + 4 * (z->first + i));
            total += extra_bytes((int32_t)v);
            bits |= v;
        }
        if ((*small = !(bits >> 28))) return total;
    }
    int64_t total = 0;
    for (int64_t i = 0; i < z->count; i++) total += varint_size(integer(items, size, z->first + i));
    return total;
}

static inline uint8_t *put_varint(uint8_t *p, uint64_t v) {
    for (; v >= 128; v >>= 7) *p++ = (uint8_t)(v | 128);
    *p++ = (uint8_t)v;
    return p;
}

static inline uint8_t *put_field(uint8_t *p, int tag, int64_t length) {
    *p++ = (uint8_t)tag;
    return put_varint(p, length);
}

static inline uint8_t *put_bytes(uint8_t *p, const void *bytes, int64_t length) {
    if (length) memcpy(p, bytes, length);
    return p + length;
}

/* Writes at most SLACK bytes past `length`, even if another thread changes the items. */
enum { CHUNK = 64, SLACK = 4 * CHUNK };
WIDE_VECTORS
static uint8_t *put_varints(uint8_t *p, int64_t length, const uint8_t *items, int size,
                            const Size *z, int small) {
    uint8_t *end = p + length;
    for (int64_t done = 0; !small && done < z->count && p < end; done++)
        p = put_varint(p, integer(items, size, z->first + done));
    for (int64_t done = 0; small && done < z->count && p < end; done += CHUNK) {
        uint32_t words[CHUNK], sizes[CHUNK];
        int64_t count = z->count - done < CHUNK ? z->count - done : CHUNK;
        for (int64_t i = 0; i < count; i++) {
            int32_t v = (int32_t)(load32(items + 4 * (z->first + done + i)) & 0xFFFFFFF);
            words[i] = (v & 0x7F) | (v << 1 & 0x7F00) | (v << 2 & 0x7F0000) | (v << 3 & 0x7F000000)
                | (v >= 1 << 7) << 7 | (v >= 1 << 14) << 15 | (v >= 1 << 21) << 23;
            sizes[i] = 1 + extra_bytes(v);
        }
        for (int64_t i = 0; i < count; p += sizes[i++]) memcpy(p, &words[i], 4);
    }
    return end;
}

static int measure(const Stack *s, int64_t row, Size *z) {
    int value_size = s->type_tag == FLOAT64 ? 8 : 4;
    int64_t end = item(&s->offsets, row + 1);
    z->first = item(&s->offsets, row);
    if (z->first < 0 || end < z->first || end > s->values.len / value_size) return 0;
    if (s->key_size && end > s->keys.len / s->key_size) return 0;
    z->count = end - z->first;
    z->values = s->type_tag == INT32 ? varints_size(s->values.buf, 4, z, &z->small_values)
                                     : z->count * value_size;
    z->keys = s->key_size ? varints_size(s->keys.buf, s->key_size, z, &z->small_keys) : 0;
    z->shape = s->shape.len + (s->inner ? varint_size(z->count / s->inner) : 0);
    return 1;
}

static uint8_t *put_entry(uint8_t *p, const Stack *s, const Size *z) {
    int64_t tensor = tensor_size(z);
    p = put_field(p, s->map_tag, entry_size(s, z));
    p = put_bytes(put_field(p, 0x0A, s->name.len), s->name.buf, s->name.len);
    p = put_field(put_field(p, 0x12, field_size(tensor)), s->type_tag, tensor);
    if (z->values) {
        const uint8_t *values = s->values.buf;
        p = put_field(p, 0x0A, z->values);
        p = s->type_tag == INT32
            ? put_varints(p, z->values, values, 4, z, z->small_values)
            : put_bytes(p, values + z->first * (s->type_tag == FLOAT64 ? 8 : 4), z->values);
    }
    if (z->keys) {
        p = put_field(p, 0x12, z->keys);
        p = put_varints(p, z->keys, s->keys.buf, s->key_size, z, z->small_keys);
    }
    if (z->shape) {
        p = put_field(p, 0x1A, z->shape);
        if (s->inner) p = put_varint(p, z->count / s->inner);
        p = put_bytes(p, s->shape.buf, s->shape.len);
    }
    return p;
}

/* encode_records(stacks, uids, uid_offsets, offsets) -> frames, followed by SLACK spare bytes.
 * Fills `offsets` (rows + 1). Empty uid_offsets mean no uid. Raises OverflowError, with the row,
 * for a record that no frame can hold. */
PyObject *encode_records(PyObject *self, PyObject *args) {
    PyObject *specs, *result = NULL;
    Py_buffer uids, uid_offsets, offsets;
    if (!PyArg_ParseTuple(args, "O!y*y*w*", &PyList_Type, &specs, &uids, &uid_offsets, &offsets))
        return NULL;
    int64_t rows = offsets.len / 8 - 1, width = PyList_Size(specs), parsed = 0, total = 0, row = 0;
    int64_t slots = width + 1; /* The last holds the uid's span, and the payload in `values`. */
    int ok = rows >= 0 && (!uid_offsets.len || uid_offsets.len == offsets.len), fits = 1;
    Stack *stacks = calloc(slots, sizeof *stacks);
    Size *sizes = calloc(ok ? rows + 1 : 1, slots * sizeof *sizes);
    if (!stacks || !sizes) {
        PyErr_NoMemory();
        goto done;
    }
    for (; parsed < width; parsed++) {
        Stack *s = &stacks[parsed];
        if (!PyArg_ParseTuple(PyList_GetItem(specs, parsed), "iiiLy*y*y*y*y*", &s->map_tag,
                              &s->type_tag, &s->key_size, &s->inner, &s->name, &s->values,
                              &s->offsets, &s->keys, &s->shape))
            goto done;
        ok = ok && s->offsets.len == offsets.len && s->inner >= 0
            && (s->key_size == 0 || s->key_size == 4 || s->key_size == 8);
    }
    Py_BEGIN_ALLOW_THREADS
    for (; ok && fits && row < rows; row++) {
        Size *z = sizes + row * slots, *record = z + width;
        for (int64_t t = 0; ok && t < width; t++) {
            ok = measure(&stacks[t], row, &z[t]);
            record->values += field_size(entry_size(&stacks[t], &z[t]));
        }
        if (uid_offsets.len) {
            record->first = item(&uid_offsets, row);
            record->count = (int64_t)((uint64_t)item(&uid_offsets, row + 1) - record->first);
            ok = ok && inside(record->first, record->count, uids.len);
            if (ok) record->values += field_size(record->count);
        }
        fits = record->values <= MAX_PAYLOAD;
        total += 8 + ((record->values + 3) & ~3);
    }
    Py_END_ALLOW_THREADS
    if (!ok) PyErr_SetString(PyExc_ValueError, "offsets out of bounds");
    else if (!fits) PyErr_Format(PyExc_OverflowError, "%lld", (long long)row - 1);
    else result = PyBytes_FromStringAndSize(NULL, total + SLACK);
    if (!result) goto done;
    uint8_t *base = (uint8_t *)PyBytes_AsString(result), *p = base;
    Py_BEGIN_ALLOW_THREADS
    for (row = 0; row <= rows; row++) {
        int64_t at = p - base;
        memcpy((uint8_t *)offsets.buf + 8 * row, &at, 8);
        if (row == rows) break;
        Size *z = sizes + row * slots, *record = z + width;
        uint32_t header[2] = {MAGIC, (uint32_t)record->values};
        p = put_bytes(p, header, 8);
        for (int64_t t = 0; t < width; t++) p = put_entry(p, &stacks[t], &z[t]);
        if (uid_offsets.len)
            p = put_bytes(put_field(p, 0x1A, record->count),
                          (const uint8_t *)uids.buf + record->first, record->count);
        memset(p, 0, 4);
        p += -record->values & 3;
    }
    memset(p, 0, SLACK);
    Py_END_ALLOW_THREADS
done:
    for (int64_t t = 0; t < parsed; t++) {
        Stack *s = &stacks[t];
        Py_buffer *held[] = {&s->name, &s->values, &s->offsets, &s->keys, &s->shape};
        for (int i = 0; i < 5; i++) PyBuffer_Release(held[i]);
    }
    free(stacks);
    free(sizes);
    PyBuffer_Release(&uids);
    PyBuffer_Release(&uid_offsets);
    PyBuffer_Release(&offsets);
    return result;
}
