#include "base/json.h"

#include <inttypes.h>

static bool has_lines(JsonForm form) { return form == JSON_OBJECT || form == JSON_LIST; }
static bool has_keys(JsonForm form) { return form == JSON_OBJECT || form == JSON_RECORD; }

static void new_line(const Json *json) {
    text_format(json->text, "\n%*s", 2 * (int)json->depth, "");
}

static void start_member(Json *json, const char *key) {
    bool is_on_a_line = json->depth && has_lines(json->open[json->depth - 1]);
    if (json->follows)
        text_add(json->text, is_on_a_line ? "," : ", ");
    if (is_on_a_line)
        new_line(json);
    if (key) {
        text_quote(json->text, key);
        text_add(json->text, ": ");
    }
    json->follows = true;
}

void json_begin(Json *json, const char *key, JsonForm form) {
    start_member(json, key);
    text_add(json->text, has_keys(form) ? "{" : "[");
    json->open[json->depth++] = form;
    json->follows = false;
}

void json_end(Json *json) {
    JsonForm form = json->open[--json->depth];
    if (json->follows && has_lines(form))
        new_line(json);
    text_add(json->text, has_keys(form) ? "}" : "]");
    json->follows = true;
}

void json_number(Json *json, const char *key, int64_t number) {
    start_member(json, key);
    text_format(json->text, "%" PRId64, number);
}

void json_boolean(Json *json, const char *key, bool truth) {
    start_member(json, key);
    text_add(json->text, truth ? "true" : "false");
}

void json_null(Json *json, const char *key) {
    start_member(json, key);
    text_add(json->text, "null");
}

void json_quote(Text *text, const char *string) {
    Text valid = {.arena = text->arena};
    while (*string) {
        size_t length = utf8_length(string);
        if (length)
            text_append(&valid, string, length);
        else
            text_add(&valid, "\xef\xbf\xbd");
        string += MAX(length, 1);
    }
    text_quote(text, text_string(&valid));
}

void json_string(Json *json, const char *key, const char *string) {
    start_member(json, key);
    json_quote(json->text, string);
}
