// Splits source into tokens, as Python does: a logical line ends in TOKEN_NEWLINE, and a change of
// indentation is a token. Literals are only delimited here; parse_literal.c reads them.

#include <string.h>

#include "front/parser.h"

// Two lines must compare alike by both measures, so that the width of a tab cannot matter.
typedef struct Indent {
    uint32_t column, characters;
} Indent;

typedef struct Lexer {
    Parser *parser;
    const char *text;
    uint32_t at, end;
    bool is_fragment;
    VECTOR(Token) tokens;
    VECTOR(Indent) indents;    // of the open blocks
    VECTOR(uint32_t) brackets; // the offsets of the open brackets
} Lexer;

static const char *const keywords[] = {
    "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
    "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
    "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
    "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield",
};

// The longest come first.
static const char *const long_symbols[] = {
    "**=", "//=", ">>=", "<<=", "...", "**", "//", ">>", "<<", "<=", ">=", "==",
    "!=",  "->",  "+=",  "-=",  "*=",  "/=", "%=", "&=", "|=", "^=", "@=", ":=",
};

// Spaces, quotes, dashes and mathematical signs, which arrive by pasting and look like code.
static const uint32_t punctuation[][2] = {
    {0x80, 0xA9},     {0xAB, 0xB4},     {0xB6, 0xB9},     {0xBB, 0xBF},
    {0xD7, 0xD7},     {0xF7, 0xF7},     {0x2000, 0x206F}, {0x2190, 0x2BFF},
    {0x3000, 0x3004}, {0xFEFF, 0xFF0F}, {0xFF1A, 0xFF20},
};

void syntax_error(Parser *parser, uint32_t offset, uint32_t length, const char *format, ...) {
    Location location = {.source = parser->source, .offset = offset, .length = length};
    va_list arguments;
    va_start(arguments, format);
    report_list(parser->arena->environment, AJ_ERROR_COMPILE, &location, format, arguments);
    va_end(arguments);
    parser->arena->environment->cause = AJ_CAUSE_SYNTAX;
    unwind(parser->arena->environment);
}

static unsigned char peek(const Lexer *lexer, uint32_t ahead) {
    return lexer->at + ahead < lexer->end ? (unsigned char)lexer->text[lexer->at + ahead] : 0;
}

static bool is_digit(unsigned char c) { return c >= '0' && c <= '9'; }
static bool is_letter(unsigned char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_'; }
static bool is_line_end(unsigned char c) { return c == '\n' || c == '\r'; }
static bool is_quote(unsigned char c) { return c == '"' || c == '\''; }

static void add_token(Lexer *lexer, TokenKind kind, uint32_t start) {
    PUSH(lexer->parser->arena, &lexer->tokens, (Token){kind, start, lexer->at - start});
}

static void skip_line_end(Lexer *lexer) {
    lexer->at += peek(lexer, 0) == '\r' && peek(lexer, 1) == '\n' ? 2 : 1;
}

static void skip_comment(Lexer *lexer) {
    while (lexer->at < lexer->end && !is_line_end(peek(lexer, 0)))
        lexer->at++;
}

// Reads the start of a line, and opens or closes blocks unless the line is blank.
static void lex_indentation(Lexer *lexer) {
    Indent indent = {0, 0};
    for (unsigned char c; (c = peek(lexer, 0)) == ' ' || c == '\t' || c == '\f'; lexer->at++) {
        uint32_t column = c == ' ' ? indent.column + 1 : indent.column / 8 * 8 + 8;
        indent = c == '\f' ? (Indent){0, 0} : (Indent){column, indent.characters + 1};
    }
    if (lexer->at == lexer->end || peek(lexer, 0) == '#' || is_line_end(peek(lexer, 0)))
        return;
    Indent outer = LAST(lexer->indents);
    if (indent.column > outer.column && indent.characters > outer.characters) {
        PUSH(lexer->parser->arena, &lexer->indents, indent);
        add_token(lexer, TOKEN_INDENT, lexer->at);
    }
    for (; indent.column < LAST(lexer->indents).column; lexer->indents.count--)
        add_token(lexer, TOKEN_DEDENT, lexer->at);
    bool has_tabs = indent.column != indent.characters || outer.column != outer.characters;
    outer = LAST(lexer->indents);
    if (indent.column != outer.column || indent.characters != outer.characters)
        syntax_error(lexer->parser, lexer->at, 1,
                     "this line's indentation matches no enclosing block%s",
                     has_tabs ? "; do not mix tabs and spaces" : "");
}

static void end_line(Lexer *lexer) {
    if (lexer->tokens.count && LAST(lexer->tokens).kind != TOKEN_NEWLINE) {
        Token last = LAST(lexer->tokens);
        PUSH(lexer->parser->arena, &lexer->tokens,
             (Token){TOKEN_NEWLINE, last.offset + last.length, 0});
    }
}

static void lex_string(Lexer *lexer, uint32_t start) {
    unsigned char quote = peek(lexer, 0);
    uint32_t quotes = peek(lexer, 1) == quote && peek(lexer, 2) == quote ? 3 : 1;
    lexer->at += quotes;
    while (peek(lexer, 0) != quote ||
           (quotes == 3 && (peek(lexer, 1) != quote || peek(lexer, 2) != quote))) {
        if (lexer->at >= lexer->end || (quotes == 1 && is_line_end(peek(lexer, 0))))
            syntax_error(lexer->parser, start, 1, "this string is never closed");
        lexer->at += peek(lexer, 0) == '\\';
        skip_line_end(lexer);
    }
    lexer->at += quotes;
    add_token(lexer, TOKEN_STRING, start);
}

static void skip_wide_letter(Lexer *lexer) {
    uint32_t size = (uint32_t)utf8_length(lexer->text + lexer->at);
    uint32_t code = utf8_code(lexer->text + lexer->at);
    if (!size)
        syntax_error(lexer->parser, lexer->at, 1, "this is not UTF-8; save the file as UTF-8");
    for (size_t i = 0; i < COUNT_OF(punctuation); i++)
        if (code >= punctuation[i][0] && code <= punctuation[i][1])
            syntax_error(lexer->parser, lexer->at, size, "invalid character '%.*s' (U+%04X)",
                         (int)size, lexer->text + lexer->at, code);
    lexer->at += size;
}

static void lex_word(Lexer *lexer) {
    uint32_t start = lexer->at;
    for (unsigned char c; is_letter(c = peek(lexer, 0)) || is_digit(c) || c >= 0x80;) {
        if (c >= 0x80)
            skip_wide_letter(lexer);
        else
            lexer->at++;
    }
    const char *word = lexer->text + start;
    uint32_t length = lexer->at - start;
    if (is_quote(peek(lexer, 0)) && length <= 2 && strspn(word, "rRfFbBuU") == length) {
        lex_string(lexer, start);
        return;
    }
    TokenKind kind = TOKEN_NAME;
    for (size_t i = 0; length > 1 && i < COUNT_OF(keywords); i++)
        if (*word == *keywords[i] && !strncmp(word, keywords[i], length) && !keywords[i][length])
            kind = TOKEN_SYMBOL;
    add_token(lexer, kind, start);
}

static void lex_number(Lexer *lexer) {
    uint32_t start = lexer->at;
    bool is_hexadecimal = (peek(lexer, 1) | 32) == 'x';
    for (unsigned char c; is_letter(c = peek(lexer, 0)) || is_digit(c) || c == '.'; lexer->at++)
        if ((c | 32) == 'e' && !is_hexadecimal && (peek(lexer, 1) == '-' || peek(lexer, 1) == '+'))
            lexer->at++;
    add_token(lexer, TOKEN_NUMBER, start);
}

static void close_bracket(Lexer *lexer, char closer) {
    if (!lexer->brackets.count)
        syntax_error(lexer->parser, lexer->at, 1, "this '%c' closes nothing", closer);
    Location opener = {.source = lexer->parser->source, .offset = LAST(lexer->brackets)};
    if (strchr("()[]{}", closer)[-1] != lexer->text[opener.offset])
        syntax_error(lexer->parser, lexer->at, 1, "this '%c' does not match the '%c' on line %u",
                     closer, lexer->text[opener.offset], location_line(&opener));
    lexer->brackets.count--;
}

static void lex_symbol(Lexer *lexer) {
    uint32_t start = lexer->at;
    char c = lexer->text[start];
    bool may_be_long = peek(lexer, 1) && strchr("*/<>=.", peek(lexer, 1));
    for (size_t i = 0; may_be_long && i < COUNT_OF(long_symbols); i++) {
        uint32_t length = (uint32_t)strlen(long_symbols[i]);
        if (start + length <= lexer->end && !memcmp(lexer->text + start, long_symbols[i], length)) {
            lexer->at += length;
            add_token(lexer, TOKEN_SYMBOL, start);
            return;
        }
    }
    if (c < ' ' || c > '~')
        syntax_error(lexer->parser, start, 1, "invalid character U+%04X", c);
    if (strchr("([{", c))
        PUSH(lexer->parser->arena, &lexer->brackets, start);
    else if (strchr(")]}", c))
        close_bracket(lexer, c);
    else if (!strchr("+-*/%@&|^~<>=.,:;", c))
        syntax_error(lexer->parser, start, 1, "invalid character '%c'", c);
    lexer->at++;
    add_token(lexer, TOKEN_SYMBOL, start);
}

static void lex_next(Lexer *lexer) {
    unsigned char c = peek(lexer, 0);
    if (c == ' ' || c == '\t' || c == '\f') {
        lexer->at++;
    } else if (c == '#') {
        skip_comment(lexer);
    } else if (c == '\\') {
        if (!is_line_end(peek(lexer, 1)))
            syntax_error(lexer->parser, lexer->at, 1, "a '\\' must be the last thing on its line");
        lexer->at++;
        skip_line_end(lexer);
    } else if (is_line_end(c)) {
        skip_line_end(lexer);
        if (!lexer->brackets.count && !lexer->is_fragment) {
            end_line(lexer);
            lex_indentation(lexer);
        }
    } else if (is_quote(c)) {
        lex_string(lexer, lexer->at);
    } else if (is_digit(c) || (c == '.' && is_digit(peek(lexer, 1)))) {
        lex_number(lexer);
    } else if (is_letter(c) || c >= 0x80) {
        lex_word(lexer);
    } else {
        lex_symbol(lexer);
    }
}

// Source begins with a byte-order mark or with ASCII, so its first two bytes tell wider encodings.
static void lex_file_start(Lexer *lexer) {
    unsigned char first = peek(lexer, 0), second = peek(lexer, 1);
    if (lexer->end >= 2 && (!first || !second || (first >= 0xFE && second == (first ^ 1))))
        syntax_error(lexer->parser, 0, 1,
                     "this file is UTF-16, UTF-32 or not text at all; save it as UTF-8");
    if (first == 0xEF && second == 0xBB && peek(lexer, 2) == 0xBF)
        lexer->at += 3;
    lex_indentation(lexer);
}

const Token *tokenize(Parser *parser, uint32_t start, uint32_t end, bool is_fragment) {
    Lexer lexer = {.parser = parser,
                   .text = parser->source->text,
                   .at = start,
                   .end = end,
                   .is_fragment = is_fragment};
    PUSH(parser->arena, &lexer.indents, (Indent){0, 0});
    if (!is_fragment)
        lex_file_start(&lexer);
    while (lexer.at < end)
        lex_next(&lexer);
    if (lexer.brackets.count)
        syntax_error(parser, LAST(lexer.brackets), 1, "this '%c' is never closed",
                     lexer.text[LAST(lexer.brackets)]);
    if (!is_fragment)
        end_line(&lexer);
    // What is missing at the end is reported after the last token, not on a line of its own.
    if (lexer.tokens.count)
        lexer.at = LAST(lexer.tokens).offset + LAST(lexer.tokens).length;
    for (; lexer.indents.count > 1; lexer.indents.count--)
        add_token(&lexer, TOKEN_DEDENT, lexer.at);
    add_token(&lexer, TOKEN_END, lexer.at);
    return lexer.tokens.items;
}
