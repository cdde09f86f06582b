#include "producers/tool/values.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "producers/tool/say.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an integer starts with its low bytes");

static const char type_names[][4] = {
	[PIXRING_U8] = "u8",   [PIXRING_U16] = "u16", [PIXRING_U32] = "u32", [PIXRING_U64] = "u64",
	[PIXRING_I8] = "i8",   [PIXRING_I16] = "i16", [PIXRING_I32] = "i32", [PIXRING_I64] = "i64",
	[PIXRING_F32] = "f32", [PIXRING_F64] = "f64",
};

struct value layout_add(struct layout *layout, const char *type_name, size_t length)
{
	for (unsigned type = 0; length && type <= PIXRING_F64; type++) {
		unsigned size = PIXRING_TYPE_BYTES(type);
		unsigned offset = (layout->bytes + size - 1) / size * size;

		if (length != strlen(type_names[type]) ||
		    memcmp(type_name, type_names[type], length) != 0)
			continue;
		if (offset + size > sizeof(union pixring_params))
			wrong_usage(
				"an operation has 32 bytes of parameters and 32 of result; that is more");
		layout->bytes = offset + size;
		return layout->values[layout->count++] = (struct value){ type, offset };
	}
	wrong_usage("'%.*s' is not a type: " VALUE_TYPES, (int)length, type_name);
}

bool value_parse(enum pixring_type type, const char *text, void *out)
{
	unsigned size = PIXRING_TYPE_BYTES(type), spare_bits = 64 - 8 * size;
	int base = strncmp(text, "0x", 2) ? 10 : 16;
	union pixring_params value;
	char *end;
	bool fits;

	errno = 0;
	if (type == PIXRING_F32) {
		fits = isfinite(value.f32[0] = strtof(text, &end));
	} else if (type == PIXRING_F64) {
		fits = isfinite(value.f64[0] = strtod(text, &end));
	} else if (type >= PIXRING_I8) {
		int64_t number = strtoll(text, &end, base), most = INT64_MAX >> spare_bits;

		value.u64[0] = number;
		fits = !errno && number <= most && number >= -most - 1;
	} else {
		value.u64[0] = strtoull(text, &end, base);
		fits = !errno && isdigit((unsigned char)*text) &&
		       value.u64[0] <= UINT64_MAX >> spare_bits;
	}
	memcpy(out, &value, size);
	return fits && end != text && !*end;
}

void value_print(struct value value, const union pixring_result *result)
{
	unsigned size = PIXRING_TYPE_BYTES(value.type), spare_bits = 64 - 8 * size;
	uint64_t bits = 0;

	memcpy(&bits, result->bytes + value.offset, size);
	if (value.type == PIXRING_F32)
		printf("%.9g", result->f32[value.offset / size]);
	else if (value.type == PIXRING_F64)
		printf("%.17g", result->f64[value.offset / size]);
	else if (value.type >= PIXRING_I8)
		printf("%" PRId64, (int64_t)(bits << spare_bits) >> spare_bits);
	else
		printf("%" PRIu64, bits);
}
