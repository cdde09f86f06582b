/* Job: a batch, and the arrays that it works on. */
#include "module.h"

#include <ctype.h>
#include <string.h>

#include "shm/check.h"

/* The fields of a Task in pixring/_plans.py. Its arrays follow, in the order of enum role. */
enum {
	OPERATION,
	PARAMS,
	BITS,
	BATCH_AXES,
	ARRAYS
};

/* The fields of plan_filter()'s arguments, which start as a Task does. */
enum {
	FILTER_DTYPES = PARAMS + 1,
	FILTER_BITS,
	FILTER_CHANNEL_AXIS
};

struct job {
	PyObject ob_base;
	PyObject *connection;
	Py_buffer views[ROLES];
	struct task task;
	struct batch *batch;
};

/* The enum pixring_type of a struct module's format, such as "=H". */
static uint8_t pixel_type(const Py_buffer *view)
{
	char code = view->format[strlen(view->format) - 1];
	uint8_t kind = code == 'f' || code == 'd' ? PIXRING_F32 & ~3
		       : islower(code)            ? PIXRING_I8
						  : 0;

	return kind | __builtin_ctz(view->itemsize);
}

static int get_view(struct job *job, enum role role, PyObject *array)
{
	return PyObject_GetBuffer(array, &job->views[role],
				  role < OUTPUT ? PyBUF_RECORDS_RO : PyBUF_RECORDS);
}

static enum pixring_reason describe_view(struct job *job, enum role role, int batch_axes, int bits)
{
	const Py_buffer *view = &job->views[role];
	struct stack *stack = &job->task.stacks[role];

	*stack = (struct stack){ .data = view->buf,
				 .shape = view->shape,
				 .strides = view->strides,
				 .axes = view->ndim,
				 .batch_axes = batch_axes,
				 .item_bytes = view->itemsize };
	return stack_describe(stack, pixel_type(view), bits);
}

static int open_array(struct job *job, enum role role, PyObject *array, int batch_axes, int bits)
{
	if (get_view(job, role, array))
		return -1;

	enum pixring_reason reason = describe_view(job, role, batch_axes, bits);

	if (!reason)
		return 0;

	PyObject *shape = PyObject_GetAttrString(array, "shape");

	if (shape)
		PyErr_Format(PyExc_ValueError, "an array has shape %R: %s", shape,
			     reason_text(reason));
	Py_XDECREF(shape);
	return -1;
}

/* Whether writing could spoil this input before it has been read. */
static bool is_overwritten(const struct task *task, enum role role)
{
	const struct stack *stack = &task->stacks[role], *output = &task->stacks[OUTPUT];
	bool in_place = role == INPUT && task->in_place && output->data &&
			stacks_are_one_view(stack, output);

	return (!in_place && stacks_overlap(stack, output)) ||
	       stacks_overlap(stack, &task->stacks[RESULT]);
}

static int open_arrays(struct job *job, PyObject *task, int batch_axes, int bits)
{
	for (enum role role = INPUT; role < ROLES; role++) {
		PyObject *array = PyTuple_GetItem(task, ARRAYS + role);

		if (array != Py_None && (!array || open_array(job, role, array, batch_axes, bits)))
			return -1;
	}
	for (enum role role = INPUT; role < OUTPUT; role++) {
		if (!is_overwritten(&job->task, role))
			continue;
		PyBuffer_Release(&job->views[role]);

		PyObject *copy =
			PyObject_CallMethod(PyTuple_GetItem(task, ARRAYS + role), "copy", NULL);
		int status = copy ? open_array(job, role, copy, batch_axes, bits) : -1;

		Py_XDECREF(copy);
		if (status)
			return -1;
	}
	return 0;
}

static int find_shared(struct task *task, const struct connection *connection)
{
	for (enum role role = INPUT; role < ROLES; role++) {
		const struct stack *stack = &task->stacks[role];
		struct buffer *buffer = stack->data ? find_buffer(stack->low) : NULL;

		if (!buffer)
			continue;
		if (role >= OUTPUT && connection_is_inherited(buffer->connection)) {
			raise_status(
				-EINVAL,
				"a shared array that was inherited through fork() is still the parent's, and cannot be written to; make one in the child");
			return -1;
		}
		if (role < RESULT && buffer->connection == connection &&
		    stack_is_addressable(stack))
			task->shared[role] = buffer;
	}
	return 0;
}

static int read_operation(struct task *task, PyObject *operation, PyObject *params)
{
	Py_ssize_t count;
	char *bytes;

	task->operation = PyLong_AsLong(operation);
	if (PyErr_Occurred() || PyBytes_AsStringAndSize(params, &bytes, &count))
		return -1;
	memcpy(&task->params, bytes, Py_MIN((size_t)count, sizeof(task->params)));

	const struct operation *built_in = operation_find(NULL, task->operation);

	task->in_place = built_in && built_in->signature.in_place;
	return 0;
}

static int open_batch(struct job *job)
{
	const struct stack *input = &job->task.stacks[INPUT];

	if (find_shared(&job->task, connection_of(job->connection)))
		return -1;
	job->task.count = 1;
	for (int axis = 0; axis < input->batch_axes; axis++)
		job->task.count *= input->shape[axis];
	job->batch = batch_open(connection_of(job->connection), &job->task);
	if (!job->batch)
		PyErr_NoMemory();
	return job->batch ? 0 : -1;
}

/* Takes the operation and its parameters from the first two fields of a tuple. */
static struct job *new_job(PyObject *connection, PyObject *tuple)
{
	struct job *job = (struct job *)PyType_GenericAlloc(job_type, 0);

	if (!job)
		return NULL;
	job->connection = Py_NewRef(connection);
	if (read_operation(&job->task, PyTuple_GetItem(tuple, OPERATION),
			   PyTuple_GetItem(tuple, PARAMS)))
		Py_CLEAR(job);
	return job;
}

PyObject *job_start(PyObject *connection, PyObject *task)
{
	long batch_axes = PyLong_AsLong(PyTuple_GetItem(task, BATCH_AXES));
	long bits = PyLong_AsLong(PyTuple_GetItem(task, BITS));
	struct job *job = new_job(connection, task);

	if (job && (open_arrays(job, task, batch_axes, bits) || open_batch(job)))
		Py_CLEAR(job);
	return (PyObject *)job;
}

/* Calls `advance` on a job that is open. Returns 1 if that ended it, 0 if not, or -1. */
static int drive(struct job *job, bool (*advance)(struct batch *))
{
	const char *text = NULL;
	int status = 0;

	if (!job->batch)
		return 1;

	PyThreadState *thread = PyEval_SaveThread();

	if (advance(job->batch)) {
		status = batch_status(job->batch, &text);
		batch_close(job->batch);
		job->batch = NULL;
	}
	PyEval_RestoreThread(thread);
	if (status)
		raise_status(status, text);
	return status ? -1 : !job->batch;
}

static PyObject *job_step(PyObject *self, PyObject *Py_UNUSED(none))
{
	int ended = drive((struct job *)self, batch_step);

	return ended < 0 ? NULL : PyBool_FromLong(ended);
}

static int finish(struct job *job)
{
	int ended;

	while (!(ended = drive(job, batch_wait)))
		if (PyErr_CheckSignals())
			return -1;
	return ended < 0 ? -1 : 0;
}

static PyObject *job_wait(PyObject *self, PyObject *Py_UNUSED(none))
{
	return finish((struct job *)self) ? NULL : Py_NewRef(Py_None);
}

static void close_batch(struct job *job)
{
	if (job->batch)
		WITHOUT_GIL(batch_close(job->batch));
	job->batch = NULL;
}

static PyObject *job_close(PyObject *self, PyObject *Py_UNUSED(none))
{
	close_batch((struct job *)self);
	return Py_NewRef(Py_None);
}

static void job_dealloc(PyObject *self)
{
	struct job *job = (struct job *)self;

	close_batch(job);
	for (enum role role = INPUT; role < ROLES; role++)
		PyBuffer_Release(&job->views[role]);
	Py_DECREF(job->connection);
	free_object(self);
}

PyObject *job_run(PyObject *connection, PyObject *task)
{
	PyObject *job = job_start(connection, task);
	PyObject *none = job ? job_wait(job, NULL) : NULL;

	Py_XDECREF(job);
	return none;
}

/* Opens an array, and says whether it is one uint8 image of the input's shape. Never raises. */
static bool open_plain(struct job *job, enum role role, PyObject *array)
{
	const Py_buffer *view = &job->views[role];

	if ((PyObject *)Py_TYPE(array) != numpy_ndarray || get_view(job, role, array)) {
		PyErr_Clear();
		return false;
	}
	return view->ndim == 2 && strcmp(view->format, "B") == 0 &&
	       !memcmp(view->shape, job->views[INPUT].shape, 2 * sizeof(*view->shape)) &&
	       !describe_view(job, role, 0, 0);
}

/* Sends the image, and makes the array for its result while the server works. */
static PyObject *send_and_make_output(struct job *job)
{
	const Py_ssize_t *shape = job->views[INPUT].shape;

	job->task.stacks[OUTPUT] = job->task.stacks[INPUT];
	job->task.stacks[OUTPUT].low = 0; /* in no buffer */
	if (open_batch(job))
		return NULL;
	WITHOUT_GIL(batch_send(job->batch));

	PyObject *out =
		PyObject_CallFunction(numpy_ndarray, "(nn)O", shape[0], shape[1], numpy_uint8);

	if (out && open_array(job, OUTPUT, out, 0, 0))
		Py_CLEAR(out);
	return out;
}

static PyObject *filter_plainly(struct job *job, PyObject *image, PyObject *out)
{
	if (!open_plain(job, INPUT, image) ||
	    (out != Py_None &&
	     (!open_plain(job, OUTPUT, out) || is_overwritten(&job->task, INPUT))))
		return Py_NewRef(Py_None);
	if (out == Py_None)
		out = send_and_make_output(job);
	else
		out = open_batch(job) ? NULL : Py_NewRef(out);
	if (out && finish(job))
		Py_CLEAR(out);
	return out;
}

PyObject *job_shortcut(PyObject *connection, PyObject *const *arguments, Py_ssize_t count)
{
	if (count != 3 || PyTuple_GetItem(arguments[2], FILTER_BITS) != Py_None ||
	    PyTuple_GetItem(arguments[2], FILTER_CHANNEL_AXIS) != Py_None ||
	    !connection_is_usable(connection_of(connection)))
		return Py_NewRef(Py_None);

	struct job *job = new_job(connection, arguments[2]);
	PyObject *out = job ? filter_plainly(job, arguments[0], arguments[1]) : NULL;

	Py_XDECREF((PyObject *)job);
	return out;
}

static PyMethodDef job_methods[] = {
	{ "step", job_step, METH_NOARGS, NULL },
	{ "wait", job_wait, METH_NOARGS, NULL },
	{ "close", job_close, METH_NOARGS, NULL },
	{ 0 },
};

PyType_Spec job_spec = {
	.name = "pixring._core.Job",
	.basicsize = sizeof(struct job),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
	.slots = (PyType_Slot[]){ { Py_tp_methods, job_methods },
				  { Py_tp_dealloc, job_dealloc },
				  { 0 } },
};
