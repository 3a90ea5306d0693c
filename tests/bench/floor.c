/*
 * The least that a launcher can cost: it is linked as cldevctl is, and only becomes its command.
 * With --turn it first takes a lock, which the kernel hands from a dying holder to the next.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc > 2 && strcmp(argv[1], "--turn") == 0) {
        flock(open("turn", O_RDONLY | O_CREAT, 0600), LOCK_EX);
        argv++;
    }
    return argc > 1 ? execvp(argv[1], argv + 1) : 1;
}
