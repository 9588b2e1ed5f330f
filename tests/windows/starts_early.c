// Links early.cc, whose constructor then runs before any code of the program.

int EarlyStatus(void);

int main(void) { return EarlyStatus(); }
