#include <pixring.h>
#include <stdio.h>

int main(void)
{
	uint8_t pixels[2][4] = { { 10, 20, 30, 40 }, { 50, 60, 70, 80 } };
	struct pixring_image image = pixring_grey(pixels, 4, 2);
	struct pixring_request request;
	struct pixring *ring;

	pixring_prep_quantize(&request, image, image, 4, 0);
	if (pixring_connect(&ring, NULL) || pixring_run(ring, &request, NULL)) {
		fprintf(stderr, "%s\n", pixring_error());
		return 1;
	}
	printf("%d %d %d %d\n", pixels[0][0], pixels[0][3], pixels[1][0], pixels[1][3]);
	pixring_close(ring);
	return 0;
}
