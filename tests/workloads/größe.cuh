// ptxas escapes the letters of this file's name, and splits it in the wrong place.
__device__ __forceinline__ float scaled(float value)
{
	return __sinf(value) * 3;
}
