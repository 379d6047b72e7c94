// A program with Python inside, which runs what it is given.
int Py_BytesMain(int count, char **words);

int main(int count, char **words) { return Py_BytesMain(count, words); }
