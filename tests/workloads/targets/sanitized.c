/* Built with AddressSanitizer, whose check for leaks sets the exit status. */
int start_cuda(void);
int synchronize(void);
void launch(const char *site, int microseconds);
void launch_heavy(const char *site, int microseconds);

int main(void)
{
	if (start_cuda() != 0)
		return 2;
	for (int i = 0; i < 20; i++) {
		launch("work", 1000);
		launch_heavy("heavy", 1000);
	}
	return synchronize();
}
