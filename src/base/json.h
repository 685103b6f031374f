// Writes JSON for people to read too. It is valid whatever bytes its strings hold.

#pragma once

#include "base/text.h"

typedef enum JsonForm {
    JSON_OBJECT, // a line for each member
    JSON_LIST,
    JSON_RECORD, // an object on one line
    JSON_ROW,    // a list on one line
} JsonForm;

enum { JSON_MOST_DEPTH = 16 };

// `(Json){.text = t}` is ready for one value.
typedef struct Json {
    Text *text;
    uint32_t depth;
    JsonForm open[JSON_MOST_DEPTH];
    bool follows; // a member of what is open
} Json;

// `key` is NULL unless an object is open.
void json_begin(Json *json, const char *key, JsonForm form);
void json_end(Json *json);
void json_number(Json *json, const char *key, int64_t number);
void json_boolean(Json *json, const char *key, bool truth);
void json_null(Json *json, const char *key);

// A byte that is not part of a character of UTF-8 becomes U+FFFD.
void json_string(Json *json, const char *key, const char *string);

// The same for JSON that is laid out by hand.
void json_quote(Text *text, const char *string);
