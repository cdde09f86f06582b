/* Numbers on the command line, and the typed values in a loaded operation's 32 bytes. */
#ifndef PRODUCERS_TOOL_VALUES_H
#define PRODUCERS_TOOL_VALUES_H

#include <pixring.h>
#include <stdbool.h>

#define VALUE_TYPES "u8, u16, u32, u64, i8, i16, i32, i64, f32 or f64"

/* Values in order, laid out as the members of a C struct are: each at a multiple of its size. */
struct layout {
	struct value {
		enum pixring_type type;
		unsigned offset;
	} values[sizeof(union pixring_params)];
	unsigned count, bytes;
};

/* Adds a value of the type with this name. Exits if there is no such type, or no room. */
struct value layout_add(struct layout *layout, const char *type_name, size_t length);

/* Stores `text` at `out`, unless it is not wholly a number that the type holds. */
bool value_parse(enum pixring_type type, const char *text, void *out);

/* Prints it on standard output, with enough digits to read it back. */
void value_print(struct value value, const union pixring_result *result);

#endif
