#!/bin/sh
# Runs one program on the first rank of an MPI job, and another on the rest.
if [ "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" = 0 ]; then
  exec tests/runtime/objects/objects_test '--test-case=a dense array*'
fi
exec tests/runtime/api/api_test '--test-case=tiles that swap*'
