/* Preloaded into the MPI example, through MPI's profiling interface. Rank 1 raises the signal
 * STANDIN_SIGNAL when it is to reduce a chunk of 16384 values. */
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>

enum { FATAL_COUNT = 16384 };

int MPI_Iallreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                   MPI_Comm comm, MPI_Request *request)
{
    int rank;
    PMPI_Comm_rank(comm, &rank);
    const char *number = getenv("STANDIN_SIGNAL");
    if (number && rank == 1 && count == FATAL_COUNT)
        raise((int)strtol(number, NULL, 10));
    return PMPI_Iallreduce(sendbuf, recvbuf, count, datatype, op, comm, request);
}
