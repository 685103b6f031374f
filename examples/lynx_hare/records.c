#include "records.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_LINE = 255 };

// Gives the next line in lower case and without quotes, however it ends.
static bool read_line(FILE *file, char line[LONGEST_LINE + 1]) {
    int c = 0, length = 0;
    while (length < LONGEST_LINE && (c = getc(file)) != EOF && c != '\n' && c != '\r')
        line[length++] = (char)(c == '"' ? ' ' : tolower(c));
    line[length] = '\0';
    if (c == '\r' && (c = getc(file)) != '\n')
        ungetc(c, file);
    return length || !feof(file);
}

static bool take(char **text, const char *word) {
    *text += strspn(*text, " ");
    bool found = strncmp(*text, word, strlen(word)) == 0;
    *text += found ? strlen(word) : 0;
    return found;
}

static bool is_blank(const char *text) { return text[strspn(text, " ,;\t")] == '\0'; }

// Returns what the header has between its names, or NULL if it is not the header.
static const char *find_separator(char *line) {
    const char *separator = strchr(line, ',') ? "," : strchr(line, ';') ? ";" : "\t";
    line = strstr(line, "year"); // past a byte-order mark, or the '#' of numpy.savetxt
    bool is_header = line && take(&line, "year") && take(&line, separator) && take(&line, "lynx") &&
                     take(&line, separator) && take(&line, "hare");
    return is_header ? separator : NULL;
}

// Returns what is wrong with the line, or NULL.
static const char *add_row(Records *records, char *line, const char *separator) {
    if (records->years == MOST_YEARS)
        return "there are too many years";
    long year = strtol(line, &line, 10);
    float lynx = take(&line, separator) ? strtof(line, &line) : 0;
    float hare = take(&line, separator) ? strtof(line, &line) : 0;
    if (!(lynx > 0 && hare > 0 && isfinite(lynx + hare)) || !is_blank(line))
        return "expected a year and two positive counts";
    if (records->years == 0)
        records->first_year = (int)year;
    if (year != (long)records->first_year + records->years)
        return "the years must be consecutive";
    records->counts[records->years][LYNX] = lynx;
    records->counts[records->years++][HARE] = hare;
    return NULL;
}

bool read_records(const char *path, Records *records) {
    FILE *file = fopen(path, "r");
    if (!file) {
        perror(path);
        return false;
    }
    char line[LONGEST_LINE + 1];
    int number = 1;
    const char *separator = read_line(file, line) ? find_separator(line) : NULL;
    const char *fault = separator ? NULL : "expected the header year,lynx,hare";
    for (records->years = 0; !fault && read_line(file, line); number++)
        fault = is_blank(line) ? NULL : add_row(records, line, separator);
    fclose(file);
    if (!fault && records->years < 3)
        fault = "six parameters need at least three years";
    if (fault)
        fprintf(stderr, "%s:%d: error: %s\n", path, number, fault);
    return !fault;
}
