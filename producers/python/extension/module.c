#include "module.h"

#include <search.h>
#include <stdlib.h>

struct memory_object {
	PyObject ob_base;
	PyObject *connection; /* which keeps the memory mapped */
	struct buffer *buffer;
};

PyObject *numpy_ndarray, *numpy_uint8;
PyTypeObject *job_type;
static PyTypeObject *memory_type;
static void *buffers; /* a tsearch() tree of every Memory's buffer, guarded by the GIL */

PyObject *raise_status(int status, const char *text)
{
	PyObject *words = PyUnicode_DecodeFSDefault(text), *error;

	if (!words)
		return NULL;
	if (status == -EINVAL || status == -E2BIG || status == -EOPNOTSUPP)
		error = PyObject_CallFunction(PyExc_ValueError, "N", words);
	else
		error = PyObject_CallFunction(PyExc_OSError, "iN", -status, words);
	if (error)
		PyErr_SetObject((PyObject *)Py_TYPE(error), error);
	Py_XDECREF(error);
	return NULL;
}

void free_object(PyObject *self)
{
	PyTypeObject *type = Py_TYPE(self);

	((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
	Py_DECREF(type);
}

static int compare_buffers(const void *left, const void *right)
{
	const struct buffer *a = left, *b = right;

	return ((uintptr_t)a->data >= (uintptr_t)b->data + b->bytes) -
	       ((uintptr_t)b->data >= (uintptr_t)a->data + a->bytes);
}

struct buffer *find_buffer(uintptr_t address)
{
	struct buffer key = { .data = (void *)address, .bytes = 1 };
	struct buffer **found = tfind(&key, &buffers, compare_buffers);

	return found ? *found : NULL;
}

static int memory_export(PyObject *self, Py_buffer *view, int flags)
{
	struct buffer *buffer = ((struct memory_object *)self)->buffer;

	return PyBuffer_FillInfo(view, self, buffer->data, buffer->bytes, 0, flags);
}

static void memory_dealloc(PyObject *self)
{
	struct memory_object *memory = (struct memory_object *)self;

	if (memory->buffer) {
		tdelete(memory->buffer, &buffers, compare_buffers);
		WITHOUT_GIL(buffer_close(memory->buffer));
	}
	Py_XDECREF(memory->connection);
	free_object(self);
}

static PyType_Spec memory_spec = {
	.name = "pixring._core.Memory",
	.basicsize = sizeof(struct memory_object),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
	.slots = (PyType_Slot[]){ { Py_bf_getbuffer, memory_export },
				  { Py_tp_dealloc, memory_dealloc },
				  { 0 } },
};

static PyObject *connection_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(named))
{
	const char *socket = NULL;
	int status;

	if (!PyArg_ParseTuple(arguments, "|y", &socket))
		return NULL;

	PyObject *self = PyType_GenericAlloc(type, 0);

	if (!self)
		return NULL;
	WITHOUT_GIL(status = connection_open(connection_of(self), socket));
	if (status) {
		raise_status(status, pixring_error());
		Py_CLEAR(self);
	}
	return self;
}

static void connection_dealloc(PyObject *self)
{
	connection_close(connection_of(self));
	free_object(self);
}

static PyObject *connection_usable(PyObject *self, PyObject *Py_UNUSED(none))
{
	return PyBool_FromLong(connection_is_usable(connection_of(self)));
}

static PyObject *connection_fileno(PyObject *self, PyObject *Py_UNUSED(none))
{
	return PyLong_FromLong(pixring_fd(connection_of(self)->ring));
}

static PyObject *connection_arm(PyObject *self, PyObject *Py_UNUSED(none))
{
	bool news;

	WITHOUT_GIL(news = batches_arm(connection_of(self)));
	return PyBool_FromLong(news);
}

static PyObject *connection_find(PyObject *self, PyObject *argument)
{
	struct pixring_operation_info info;
	const char *name;
	int status;

	if (!PyArg_Parse(argument, "s:call", &name))
		return NULL;
	WITHOUT_GIL(status = connection_lookup(connection_of(self), name, &info));
	if (status)
		return raise_status(status, pixring_error());
	return Py_BuildValue("III", info.operation, info.output_types, info.output_like_input);
}

static PyObject *connection_alloc(PyObject *self, PyObject *argument)
{
	size_t bytes = PyLong_AsSize_t(argument);
	struct buffer *buffer;
	int status;

	if (PyErr_Occurred())
		return NULL;
	if (!(buffer = malloc(sizeof(*buffer))))
		return PyErr_NoMemory();
	*buffer = (struct buffer){ .connection = connection_of(self), .bytes = bytes ? bytes : 1 };
	WITHOUT_GIL(status = buffer_open(buffer));

	struct memory_object *memory = status ? (void *)raise_status(status, pixring_error())
					      : (void *)PyType_GenericAlloc(memory_type, 0);

	if (!memory) {
		WITHOUT_GIL(buffer_close(buffer));
		return NULL;
	}
	memory->connection = Py_NewRef(self);
	memory->buffer = buffer;
	if (tsearch(buffer, &buffers, compare_buffers))
		return (PyObject *)memory;
	Py_DECREF(memory);
	return PyErr_NoMemory();
}

static PyMethodDef connection_methods[] = {
	{ "usable", connection_usable, METH_NOARGS, NULL },
	{ "fileno", connection_fileno, METH_NOARGS, NULL },
	{ "arm", connection_arm, METH_NOARGS, NULL },
	{ "lookup", connection_find, METH_O, NULL },
	{ "alloc", connection_alloc, METH_O, NULL },
	{ "start", job_start, METH_O, NULL },
	{ "shortcut", (PyCFunction)(void (*)(void))job_shortcut, METH_FASTCALL, NULL },
	{ "run", job_run, METH_O, NULL },
	{ 0 },
};

static PyType_Spec connection_spec = {
	.name = "pixring._core.Connection",
	.basicsize = sizeof(struct connection_object),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
	.slots = (PyType_Slot[]){ { Py_tp_new, connection_new },
				  { Py_tp_dealloc, connection_dealloc },
				  { Py_tp_methods, connection_methods },
				  { 0 } },
};

static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec)
{
	PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);

	return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

static bool import_numpy(void)
{
	PyObject *numpy = PyImport_ImportModule("numpy");
	bool found = numpy && (numpy_ndarray = PyObject_GetAttrString(numpy, "ndarray")) &&
		     (numpy_uint8 = PyObject_CallMethod(numpy, "dtype", "s", "uint8"));

	Py_XDECREF(numpy);
	return found;
}

PyMODINIT_FUNC PyInit__core(void)
{
	static PyModuleDef definition = { PyModuleDef_HEAD_INIT, "pixring._core", .m_size = -1 };
	PyObject *module = import_numpy() ? PyModule_Create(&definition) : NULL;

	if (module && (PyModule_AddStringConstant(module, "VERSION", PIXRING_VERSION) ||
		       !add_type(module, &connection_spec) ||
		       !(memory_type = add_type(module, &memory_spec)) ||
		       !(job_type = add_type(module, &job_spec))))
		Py_CLEAR(module);
	return module;
}
