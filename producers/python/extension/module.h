/* pixring._core: the Python faces of connection.h and batch.h. pixring/_core.pyi describes them. */
#ifndef PYTHON_MODULE_H
#define PYTHON_MODULE_H

#define Py_LIMITED_API 0x030b0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <errno.h>

#include "batch.h"

/* Runs a statement that may block, or wait for a connection's lock. */
#define WITHOUT_GIL(statement)                                                                     \
	do {                                                                                       \
		PyThreadState *thread = PyEval_SaveThread();                                       \
		statement;                                                                         \
		PyEval_RestoreThread(thread);                                                      \
	} while (0)

struct connection_object {
	PyObject ob_base;
	struct connection connection;
};

static inline struct connection *connection_of(PyObject *self)
{
	return &((struct connection_object *)self)->connection;
}

extern PyObject *numpy_ndarray, *numpy_uint8;
extern PyType_Spec job_spec;
extern PyTypeObject *job_type;

/* Connection.start(), run() and shortcut(). */
PyObject *job_start(PyObject *connection, PyObject *task);
PyObject *job_run(PyObject *connection, PyObject *task);
PyObject *job_shortcut(PyObject *connection, PyObject *const *arguments, Py_ssize_t count);

/* Raises the exception that stands for a -errno, and returns NULL. */
PyObject *raise_status(int status, const char *text);

/* The last step of each type's tp_dealloc. */
void free_object(PyObject *self);

/* The buffer of any connection, this process's or its parent's, that holds an address; or NULL. */
struct buffer *find_buffer(uintptr_t address);

#endif
