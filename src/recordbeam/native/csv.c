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

/* parse_numbers(text, delimiter, quote, slots, out) -> whether it could fill `out`.
 * For lines of plain numbers only; pyarrow takes all else. The int64 `slots` give each field's
 * column in the float64 rows of `out`, or -1 to pass over it. An empty field is NaN. */
PyObject *parse_numbers(PyObject *self, PyObject *args) {
    const char *bytes; /* Immutable, so the final line break stays. */
    Py_ssize_t size;
    int delimiter, quote;
    Py_buffer slots, out;
    if (!PyArg_ParseTuple(args, "y#iiy*w*", &bytes, &size, &delimiter, &quote, &slots, &out))
        return NULL;
    Text p = (Text)bytes, end = p + size;
    uint8_t *row = out.buf, *full = row + out.len;
    int64_t fields = slots.len / 8, width = 0;
    for (int64_t i = 0; i < fields; i++) width += item(&slots, i) >= 0;
    int ok = width && size && is_break(end[-1]) && !is_break((uint8_t)delimiter);
    Py_BEGIN_ALLOW_THREADS
    for (; ok && p < end; row += 8 * width) {
        ok = full - row >= 8 * width;
        for (int64_t i = 0; ok && i < fields; i++, p++) {
            int64_t slot = item(&slots, i);
            if (slot < 0) {
                while (*p != delimiter && *p != quote && !is_break(*p)) p++;
            } else {
                double value = NAN;
                if (*p != delimiter && !is_break(*p)) p = number(p, end, &value);
                if (!(ok = p && slot < width)) break;
                memcpy(row + 8 * slot, &value, 8);
            }
            ok = i + 1 < fields ? *p == delimiter : is_break(*p);
        }
        if (ok && p < end && p[-1] == '\r' && *p == '\n') p++;
    }
    Py_END_ALLOW_THREADS
    ok = ok && row == full;
    PyBuffer_Release(&slots);
    PyBuffer_Release(&out);
    return PyBool_FromLong(ok);
}
