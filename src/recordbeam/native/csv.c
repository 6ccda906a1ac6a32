/* Delimited text: where its records start, and lines of plain numbers.
 * The rules are pyarrow's: a quote opens only at the
 * start of a field, two quotes inside stand for one, and a line ends at LF, CRLF or CR. */
#include "loops.h"
#include "numbers.h"

enum { BLANK = 1, STRAY_QUOTE = 2, CONTINUED = 4 };

/* The next `byte` at or after `from`, or `end`. `*next` remembers it, so no byte is read twice. */
static inline const uint8_t *find(const uint8_t **next, const uint8_t *from, const uint8_t *end,
                                  int byte) {
    if (!*next || *next < from) {
        *next = byte < 0 ? NULL : memchr(from, byte, end - from);
        if (!*next) *next = end;
    }
    return *next;
}

/* scan_csv(text, delimiter, quote, quoted) -> (starts, lines, flags, line count, quoted).
 * The text starts at the start of a line, inside quotes if `quoted`. A quote of -1 means none.
 * For each record: its offset, the lines before it, and its flags. */
PyObject *scan_csv(PyObject *self, PyObject *args) {
    Py_buffer text;
    int delimiter, quote, quoted;
    Vec starts = {0}, lines = {0}, flags = {0};
    int64_t line = 0;
    if (!PyArg_ParseTuple(args, "y*iip", &text, &delimiter, &quote, &quoted)) return NULL;
    Py_BEGIN_ALLOW_THREADS
    const uint8_t *base = text.buf, *end = base + text.len, *lf = NULL, *cr = NULL, *mark = NULL;
    int64_t flag = 0;
    for (const uint8_t *p = base; p < end; line++) {
        const uint8_t *a = find(&lf, p, end, '\n'), *b = find(&cr, p, end, '\r');
        const uint8_t *stop = a < b ? a : b, *q = p;
        if (!quoted || p == base) {
            push(&starts, p - base);
            push(&lines, line);
            while (q < stop && (*q == delimiter || *q == ' ' || *q == '\t')) q++;
            flag = quoted ? CONTINUED : q == stop ? BLANK : 0;
        }
        for (q = p; (q = find(&mark, q, end, quote)) < stop; q++) {
            if (!quoted) quoted = q == p || q[-1] == delimiter;
            else if (q + 1 < stop && q[1] == quote) q++;
            else {
                const uint8_t *after = q + 1;
                while (after < stop && *after == ' ' && *after != delimiter) after++;
                if (after < stop && *after != delimiter) flag |= STRAY_QUOTE;
                quoted = 0;
            }
        }
        p = stop == end ? end : stop + 1 + (stop == b && a == stop + 1 && a < end);
        if (!quoted || p == end) push(&flags, flag);
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&text);
    return Py_BuildValue("NNNLN", vec_finish(&starts), vec_finish(&lines), vec_finish(&flags),
                         (long long)line, PyBool_FromLong(quoted));
}

/* Returns the start of the next line, or NULL. */
static Text parse_row(Text p, Text end, int delimiter, int quote, const uint8_t *slots,
                      int64_t fields, uint8_t *row) {
    for (int64_t i = 0;; i++, p++) {
        int64_t slot = (int64_t)load64(slots + 8 * i);
        if (slot < 0) {
            while (*p != delimiter && *p != quote && !is_break(*p)) p++;
        } else {
            double value = NAN;
            /* A lone digit, as most zeros are. After the last line break stands the bytes' NUL. */
            if (p[1] == delimiter && is_digit(*p)) value = *p++ - '0';
            else if (*p != delimiter && !is_break(*p) && !(p = number(p, end, &value))) return NULL;
            memcpy(row + 8 * slot, &value, 8);
        }
        if (i + 1 == fields) break;
        if (*p != delimiter) return NULL;
    }
    if (!is_break(*p)) return NULL;
    return p + 1 + (*p == '\r' && p + 1 < end && p[1] == '\n');
}

/* parse_numbers(text, delimiter, quote, slots, out) -> whether it could fill `out`.
 * For lines of plain numbers only; pyarrow takes all else. The int64 `slots` give each field's
 * column in the float64 rows of `out`, or -1 to skip it. An empty field is NaN. */
PyObject *parse_numbers(PyObject *self, PyObject *args) {
    PyObject *bytes; /* Immutable, so the final line break stays. */
    int delimiter, quote;
    Py_buffer slots, out;
    if (!PyArg_ParseTuple(args, "Siiy*w*", &bytes, &delimiter, &quote, &slots, &out)) return NULL;
    Py_ssize_t size = PyBytes_Size(bytes);
    Text p = (Text)PyBytes_AsString(bytes), end = p + size;
    uint8_t *row = out.buf, *full = row + out.len;
    int64_t fields = slots.len / 8, width = 0;
    for (int64_t i = 0; i < fields; i++) width += item(&slots, i) >= 0;
    int ok = width && size && is_break(end[-1]) && !is_break((uint8_t)delimiter);
    for (int64_t i = 0; i < fields; i++) ok = ok && item(&slots, i) < width;
    Py_BEGIN_ALLOW_THREADS
    for (; ok && p < end; row += 8 * width) {
        ok = full - row >= 8 * width
            && (p = parse_row(p, end, delimiter, quote, slots.buf, fields, row));
    }
    Py_END_ALLOW_THREADS
    ok = ok && row == full;
    PyBuffer_Release(&slots);
    PyBuffer_Release(&out);
    return PyBool_FromLong(ok);
}

/* squeeze_blanks(text, quote) -> the text with one space between the cells of each line.
 * A line of only blanks keeps one. Quotes, unless -1, hold a cell together within its line. */
PyObject *squeeze_blanks(PyObject *self, PyObject *args) {
    Py_buffer text;
    int quote;
    if (!PyArg_ParseTuple(args, "y*i", &text, &quote)) return NULL;
    uint8_t *base = malloc(text.len + 1), *out = base;
    if (!base) {
        PyBuffer_Release(&text);
        return PyErr_NoMemory();
    }
    Py_BEGIN_ALLOW_THREADS
    Text p = text.buf, end = p + text.len, lf = NULL, cr = NULL, mark = NULL;
    while (p < end) {
        Text a = find(&lf, p, end, '\n'), b = find(&cr, p, end, '\r'), stop = a < b ? a : b;
        uint8_t *line = out;
        int empty = p == stop, after_blank = 1, quoted = 0, in_quotes_so_far = 0;
        if (find(&mark, p, end, quote) >= stop) {
            for (; p < stop; p++) { /* Cells vary in length, so a branch would be mispredicted. */
                int blank = (*p == ' ') | (*p == '\t');
                *out = blank ? ' ' : *p;
                out += !(blank & after_blank);
                after_blank = blank;
            }
        }
        for (; p < stop; p++) {
            int blank = !quoted && (*p == ' ' || *p == '\t');
            if (!blank && *p == quote && (after_blank || in_quotes_so_far)) {
                quoted = !quoted;
                in_quotes_so_far = 1;
            } else if (!quoted) in_quotes_so_far = 0;
            if (!(blank && after_blank)) *out++ = blank ? ' ' : *p;
            after_blank = blank;
        }
        if (out > line) out -= after_blank;
        else if (!empty) *out++ = ' ';
        if (p < end) *out++ = *p++;
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&text);
    PyObject *result = PyBytes_FromStringAndSize((const char *)base, out - base);
    free(base);
    return result;
}
