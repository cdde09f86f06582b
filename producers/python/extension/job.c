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

static int open_array(struct job *job, enum role role, PyObject *array, int batch_axes, int bits)
{
	static const int flags[ROLES] = { PyBUF_RECORDS_RO, PyBUF_RECORDS_RO, PyBUF_RECORDS,
					  PyBUF_RECORDS };
	Py_buffer *view = &job->views[role];
	struct stack *stack = &job->task.stacks[role];

	if (PyObject_GetBuffer(array, view, flags[role]))
		return -1;
	*stack = (struct stack){ .data = view->buf,
				 .shape = view->shape,
				 .strides = view->strides,
				 .axes = view->ndim,
				 .batch_axes = batch_axes,
				 .item_bytes = view->itemsize };

	enum pixring_reason reason = stack_describe(stack, pixel_type(view), bits);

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
	bool in_place = role == INPUT && task->operation < PIXRING_FIRST_LOADED && output->data &&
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

static int open_job(struct job *job, PyObject *task)
{
	struct connection *connection = &((struct connection_object *)job->connection)->connection;
	long batch_axes = PyLong_AsLong(PyTuple_GetItem(task, BATCH_AXES));
	long bits = PyLong_AsLong(PyTuple_GetItem(task, BITS));
	Py_ssize_t params_bytes;
	char *params;

	job->task.operation = PyLong_AsLong(PyTuple_GetItem(task, OPERATION));
	if (PyErr_Occurred() ||
	    PyBytes_AsStringAndSize(PyTuple_GetItem(task, PARAMS), &params, &params_bytes) ||
	    open_arrays(job, task, batch_axes, bits) || find_shared(&job->task, connection))
		return -1;
	memcpy(&job->task.params, params, Py_MIN((size_t)params_bytes, sizeof(job->task.params)));
	job->task.count = 1;
	for (int axis = 0; axis < batch_axes; axis++)
		job->task.count *= job->views[INPUT].shape[axis];
	job->batch = batch_open(connection, &job->task);
	if (!job->batch)
		PyErr_NoMemory();
	return job->batch ? 0 : -1;
}

PyObject *job_start(PyObject *connection, PyObject *task)
{
	PyObject *self = PyType_GenericAlloc(job_type, 0);

	if (!self)
		return NULL;
	((struct job *)self)->connection = Py_NewRef(connection);
	if (open_job((struct job *)self, task))
		Py_CLEAR(self);
	return self;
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

static PyObject *job_wait(PyObject *self, PyObject *Py_UNUSED(none))
{
	int ended;

	while (!(ended = drive((struct job *)self, batch_wait)))
		if (PyErr_CheckSignals())
			return NULL;
	return ended < 0 ? NULL : Py_NewRef(Py_None);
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
