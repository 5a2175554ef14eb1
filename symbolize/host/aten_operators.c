#include "symbolize/host/aten_operators.h"

#include <ctype.h>

/*
 * torchgen names an operator's struct NAME_OVERLOAD, and either part may hold underscores. Most
 * overloads start with a capital or are "out". These are the others in native_functions.yaml of
 * PyTorch 2.4 and 2.13, without a last "_out". A newer one would stay a part of the name.
 */
static const char overloads[] =
	" a all array atol_rtol_float atol_rtol_tensor b beta bin_ct bins_tensor ccol_row_value"
	" ccol_row_value_size center comp_plain_value comp_plain_value_size correction"
	" correction_names crow_col_value crow_col_value_size data decimals deprecated device"
	" dim dim_dtype dim_int dim_max dim_min dim_values dimname dimname_src dimname_stable"
	" dimname_value dimname_values dimname_values_stable dims dtype dtype_layout dx"
	" eigenvalues eigvals ellipsis_idx float float_float from fullcoverage generator"
	" generator_with_names grad_input indexing indices indices_size input int int_bins"
	" intlist inverse low low_dtype low_generator low_generator_dtype m memory_format msg"
	" n_scalar named_out_dim names names_dim names_dim_max names_dim_min names_dim_values"
	" names_dtype no_stats ntonly ord_str other other_scalar out_ out_mode out_rcond_tensor"
	" out_tol_tensor output output_mask p p_str padding padding_idx periodic periodic_alpha"
	" periodic_alpha_beta quantized rcond_tensor reduce result scalar scalararray scalarint"
	" scalarrayarray scalarrayint sections self self_int self_scalar sign size sizes source"
	" sparse_dim src stable start start_step step str_ord tensor_indices_or_sections"
	" tensor_lr tensor_qparams tensorarray tensorarrayint tensors to tol_tensor two unary"
	" using_ints using_names value value_reduce values values_stable vec x x_scalar ";

/* Operators whose own names end like one of those. */
static const char whole_names[] =
	" _add_batch_dim _assert_scalar _copy_from _cufft_get_plan_cache_max_size"
	" _cufft_get_plan_cache_size _cufft_set_plan_cache_max_size _empty_affine_quantized"
	" _empty_per_channel_affine_quantized"
	" _fake_quantize_per_tensor_affine_cachemask_tensor_qparams _foreach_sign"
	" _functional_assert_scalar _functional_sym_constrain_range_for_size"
	" _histogramdd_from_bin_tensors _linalg_eigvals _log_softmax_backward_data"
	" _nested_get_values _nested_tensor_size _propagate_xla_data _remove_batch_dim"
	" _resize_output _softmax_backward_data _sparse_broadcast_to"
	" _sparse_compressed_tensor_with_dims _sparse_coo_tensor_with_dims"
	" _sparse_coo_tensor_with_dims_and_tensors _sparse_log_softmax_backward_data"
	" _sparse_softmax_backward_data _test_optional_filled_intlist _test_optional_intlist"
	" _validate_compressed_sparse_indices affine_grid_generator align_tensors align_to"
	" batch_norm_backward_reduce broadcast_tensors broadcast_to ccol_indices"
	" cholesky_inverse col_indices crow_indices cudnn_affine_grid_generator dense_dim"
	" empty_quantized flatten_dense_tensors get_device index_reduce is_same_size is_set_to"
	" linalg_eigvals max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices"
	" mkldnn_linear_backward_input norm_except_dim refine_names row_indices segment_reduce"
	" set_data slice_inverse sparse_dim special_legendre_polynomial_p split_with_sizes"
	" sum_to_size sym_constrain_range_for_size take_along_dim tril_indices triu_indices"
	" unflatten_dense_tensors unique_dim unsafe_split_with_sizes ";

static bool is_listed(const char *list, const char *text, size_t length)
{
	char word[LONGEST_OPERATOR + 2];
	snprintf(word, sizeof(word), " %.*s ", (int)length, text);
	return strstr(list, word);
}

static size_t without_overload(const char *name, size_t length)
{
	for (size_t i = 1; i + 1 < length; i++) {
		if (name[i] == '_' && isupper((unsigned char)name[i + 1]))
			length = i;
	}
	if (length > strlen("_out") &&
	    memcmp(name + length - strlen("_out"), "_out", strlen("_out")) == 0)
		length -= strlen("_out");
	for (size_t i = 1; i + 1 < length; i++) {
		if (name[i] == '_' && is_listed(overloads, name + i + 1, length - i - 1))
			return is_listed(whole_names, name, length) ? length : i;
	}
	return length;
}

bool operator_of_function(const char *function, char ret[LONGEST_OPERATOR])
{
	static const char scope[] = "at::_ops::", namespace[] = "aten::";
	if (!starts_with(function, scope))
		return false;
	const char *name = function + strlen(scope);
	size_t length = strcspn(name, ":");
	if (length >= LONGEST_OPERATOR - strlen(namespace) ||
	    (!starts_with(name + length, "::call") && !starts_with(name + length, "::redispatch")))
		return false;
	snprintf(ret, LONGEST_OPERATOR, "%s%.*s", namespace, (int)without_overload(name, length),
		 name);
	return true;
}
