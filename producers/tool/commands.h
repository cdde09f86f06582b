/* What each command does with the options. Each returns false once it has said why. */
#ifndef PRODUCERS_TOOL_COMMANDS_H
#define PRODUCERS_TOOL_COMMANDS_H

#include "producers/tool/batch.h"

bool filter_command(void); /* every built-in operation that makes an image */
bool histogram_command(void);
bool match_command(void);
bool run_command(void);
bool status_command(void);

/* Sends the task's request and keeps the result. */
bool task_perform(struct task *task, const struct pixring_request *request);

/* Refuses a 16-bit picture, for the operations that are 8-bit. */
bool require_8_bits(const char *path, const struct picture *picture);

/* Gives a 16-bit picture the depth that --bits names. */
void apply_bits(const char *path, struct picture *picture);

#endif
