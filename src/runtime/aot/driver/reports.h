// Turns what a task reported into text, as Python's format() would, whatever the locale.

#pragma once

#include "tables.h"

// A width and a precision are each below 1000.
enum { AJD_LONGEST_NUMBER = 2048 };

static inline double ajd_real(const ajd_piece *piece, uint64_t bits) {
    double wide;
    float narrow;
    uint32_t word = (uint32_t)(piece->kind == 'b' ? bits << 16 : bits);
    memcpy(&wide, &bits, sizeof wide);
    memcpy(&narrow, &word, sizeof narrow);
    if (piece->kind == 'b' || piece->size > 2)
        return piece->size == 8 ? wide : (double)narrow;
    uint64_t exponent = bits >> 10, fraction = bits & 1023;
    if (exponent == 31)
        return fraction ? __builtin_nan("") : __builtin_inf();
    return (double)(exponent ? (1024 + fraction) << (exponent - 1) : fraction) / (1 << 24);
}

static inline void ajd_real_digits(char *digits, const ajd_piece *piece, double real) {
    int precision = piece->precision < 0 ? 6 : piece->precision;
    const char *suffix = piece->type == '%' ? "%" : "";
    real *= *suffix ? 100 : 1;
    if (!__builtin_isfinite(real)) {
        (void)snprintf(digits, AJD_LONGEST_NUMBER, "%s%s", real > 0 ? "inf" : "nan", suffix);
        return;
    }
    char text[AJD_LONGEST_NUMBER];
    bool is_scientific = (piece->type | 32) == 'e';
    bool is_general = !piece->type || (piece->type | 32) == 'g';
    if (is_general) {
        precision -= precision > 0;
        (void)snprintf(text, sizeof text, "%.*e", precision, real);
        int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
        is_scientific = exponent < -4 || exponent > precision - !piece->type;
        precision -= is_scientific ? 0 : exponent;
    }
    (void)snprintf(text, sizeof text, is_scientific ? "%#.*e" : "%#.*f", precision, real);
    const char *end = text + strcspn(text, "e"), *fraction = end - precision;
    while (is_general && !piece->is_alternate && precision > (!piece->type && !is_scientific) &&
           fraction[precision - 1] == '0')
        precision--;
    (void)snprintf(digits, AJD_LONGEST_NUMBER, "%.*s%s%.*s%.5s%s", (int)strspn(text, "0123456789"),
                   text, precision || piece->is_alternate ? "." : "", precision, fraction, end,
                   suffix);
}

static inline void ajd_integer_digits(char *digits, int type, uint64_t number) {
    uint64_t base = type == 'b' ? 2 : type == 'o' ? 8 : (type | 32) == 'x' ? 16 : 10;
    size_t length = 1;
    for (uint64_t rest = number / base; rest; rest /= base)
        length++;
    for (digits[length] = '\0'; length > 0; number /= base)
        digits[--length] = "0123456789abcdef"[number % base];
}

static inline char *ajd_append(char *end, const char *text) {
    return (char *)memcpy(end, text, strlen(text) + 1) + strlen(text);
}

static inline char *ajd_pad(char *end, const ajd_piece *piece, int count) {
    while (count-- > 0)
        *end++ = piece->fill;
    *end = '\0';
    return end;
}

static inline char *ajd_append_value(char *end, const ajd_piece *piece, uint64_t bits) {
    char digits[AJD_LONGEST_NUMBER], body[AJD_LONGEST_NUMBER], prefix[4] = "";
    bool is_real = piece->kind == 'f' || piece->kind == 'b';
    bool shows_real = is_real || (piece->type && !strchr("dboxX", piece->type));
    uint64_t top = UINT64_C(1) << (8 * piece->size - 1);
    bool is_negative = piece->kind != 'u' && bits & top;
    if (is_negative)
        bits = is_real ? bits - top : 2 * top - bits;
    if (shows_real)
        ajd_real_digits(digits, piece, is_real ? ajd_real(piece, bits) : (double)bits);
    else
        ajd_integer_digits(digits, piece->type, bits);

    prefix[0] = (char)(is_negative && digits[0] != 'n' ? '-' : piece->sign);
    bool has_base = !shows_real && piece->type && piece->type != 'd';
    if (piece->is_alternate && has_base)
        (void)snprintf(prefix + strlen(prefix), 3, "0%c", piece->type);
    int count = (int)strlen(digits), group = has_base ? 4 : 3;
    int zeros = !shows_real && piece->precision > count ? piece->precision - count : 0;
    int whole = has_base ? count : (int)strspn(digits, "0123456789");
    while (piece->grouping && whole && piece->fill == '0' && piece->align == '=' &&
           (int)strlen(prefix) + zeros + count + (zeros + whole - 1) / group < piece->width)
        zeros++;
    size_t length = 0;
    for (int i = -zeros; i < count; i++) {
        if (piece->grouping && i > -zeros && i < whole && (whole - i) % group == 0)
            body[length++] = piece->grouping;
        int digit = i < 0 ? '0' : digits[i];
        bool raises = piece->type >= 'E' && piece->type <= 'X' && digit >= 'a';
        body[length++] = (char)(digit - (raises ? 32 : 0));
    }
    body[length] = '\0';

    int room = piece->width - (int)(strlen(prefix) + length);
    int before = piece->align == '>' ? room : piece->align == '^' ? room / 2 : 0;
    int between = piece->align == '=' ? room : 0;
    end = ajd_append(ajd_pad(end, piece, before), prefix);
    end = ajd_append(ajd_pad(end, piece, between), body);
    return ajd_pad(end, piece, room - before - between);
}

// Gives the text, after `place` and `heading`, or NULL. It steps `*words` over the values.
static inline const char *ajd_format(ajd_run *run, const ajd_message *message, const char *place,
                                     const char *heading, const uint32_t **words) {
    const ajd_piece *pieces = run->kernel->pieces;
    uint32_t first = message->pieces.first, last = first + message->pieces.count;
    uint64_t size = strlen(place) + strlen(heading) + 1;
    for (uint32_t i = first; i < last; i++)
        size += strlen(pieces[i].text) + AJD_LONGEST_NUMBER;
    if (!ajd_reserve(run, AJD_TEXT, size, message->place))
        return NULL;
    char *end = ajd_append(ajd_append(run->buffers[AJD_TEXT].data, place), heading);
    for (uint32_t i = first; i < last; i++) {
        end = ajd_append(end, pieces[i].text);
        if (!pieces[i].kind)
            continue;
        uint64_t bits = 0;
        memcpy(&bits, *words, pieces[i].size);
        end = ajd_append_value(end, &pieces[i], bits);
        *words += (pieces[i].size + 3) / 4;
    }
    return run->buffers[AJD_TEXT].data;
}

static inline bool ajd_send(const ajd_run *run, bool is_warning, const char *text) {
    if (text && run->call->message)
        run->call->message(run->call->user, is_warning, text);
    else if (text)
        (void)fprintf(is_warning ? stderr : stdout, "%s%s", text, is_warning ? "\n" : "");
    return text != NULL;
}

static inline bool ajd_deliver_prints(ajd_run *run, const ajd_task *task, uint32_t logged) {
    const uint32_t *at = (const uint32_t *)run->buffers[AJD_LOG].data;
    for (const uint32_t *end = at + ajd_min(logged, AJD_LOG_WORDS); at < end && *at;) {
        const ajd_message *message = &run->kernel->messages[*at++ - 1];
        if (!ajd_send(run, false, ajd_format(run, message, "", "", &at)))
            return false;
    }
    ajd_message loss = {task->place, {0, 0}};
    return logged <= AJD_LOG_WORDS ||
           ajd_send(run, true,
                    ajd_format(run, &loss, task->place,
                               "warning: some printed output was dropped: there was too much",
                               &at));
}

// Sends a task's prints, and the warnings that this call has not given yet. Fails with its fault.
static inline bool ajd_deliver(ajd_run *run, const ajd_task *task) {
    const ajd_message *messages = run->kernel->messages;
    const uint32_t *status = (const uint32_t *)run->buffers[AJD_STATUS].data;
    const uint32_t *values = status + task->status_values;
    if (task->prints && !ajd_deliver_prints(run, task, status[AJD_STATUS_LOGGED]))
        return false;
    for (uint32_t i = 0; i < task->status_values - task->status_warnings; i++) {
        const ajd_buffer *warned = &run->buffers[AJD_WARNED];
        if (!status[task->status_warnings + i] || (warned->data && warned->data[i]))
            continue;
        if (!warned->data && !ajd_reserve_zeros(run, AJD_WARNED, run->kernel->message_count))
            return false;
        warned->data[i] = 1;
        if (!ajd_send(run, true,
                      ajd_format(run, &messages[i], messages[i].place, "warning: ", &values)))
            return false;
    }
    if (!status[AJD_STATUS_FAULT])
        return true;
    const ajd_message *fault = &messages[status[AJD_STATUS_FAULT] - 1];
    const char *text = ajd_format(run, fault, "", "", &values);
    return text && ajd_fail(run, AJ_CALL_FAULT, fault->place, "%s", text);
}
