#include "symbolize/host/demangle.h"
#include "tests/support/child.h"

static void assert_names(const char *const cases[][2], size_t count)
{
	for (size_t i = 0; i < count; i++) {
		AUTO_FREE char *name = demangle(cases[i][0]);
		cr_assert_str_eq(name, cases[i][1], "%s gave %s", cases[i][0], name);
	}
}

/* From rustc 1.95, without and with -Csymbol-mangling-version=v0. */
Test(demangling, rust_has_no_hashes)
{
	static const char *const cases[][2] = {
		{ "_ZN5serve5model4step17h3a38336a583d5c47E", "serve::model::step" },
		{ "_ZN5serve2go17h7469ec27c2c80298E.llvm.8142", "serve::go" },
		{ "_ZN64_$LT$serve..model..Net$LT$T$GT$$u20$as$u20$serve..model..Run$GT$3run28_$u7b$$u7b$closure$u7d$$u7d$17h258a6634dfec57b7E",
		  "<serve::model::Net<T> as serve::model::Run>::run::{{closure}}" },
		{ "_RINvNtCsbTa6IcKk2zc_5serve5model4stepThfEEB4_",
		  "serve::model::step::<(u8, f32)>" },
		{ "_RNCNvXNtCsbTa6IcKk2zc_5serve5modelINtB4_3NethENtB4_3Run3run0B6_",
		  "<serve::model::Net<u8> as serve::model::Run>::run::{closure#0}" },
	};
	assert_names(cases, ARRAY_SIZE(cases));
}

Test(demangling, a_binder_of_countless_lifetimes_is_refused, .timeout = 60)
{
	static const char *const cases[][2] = {
		{ "_RNvC1a1bINvC1a1bFGZZZZZZZZZZ_EuE", "_RNvC1a1bINvC1a1bFGZZZZZZZZZZ_EuE" },
		{ "_RINvC1a1bFG_RL0_hEuE", "a::b::<for<'a> fn(&'a u8)>" },
		{ "_RNvCsbFG6IcKk2zc_5serve10CFGBuilder", "serve::CFGBuilder" },
	};
	assert_names(cases, ARRAY_SIZE(cases));
}

Test(demangling, static_functions_lose_their_numbers_and_nothing_else)
{
	static const char *const cases[][2] = {
		{ "step.lto_priv.0", "step" },
		{ "_ZL4stepi.__uniq.2384756.llvm.99", "step(int)" },
		{ "main.llvm.Run", "main.llvm.Run" },
		{ "_ZN17my_INTERNAL_state1fEv", "my_INTERNAL_state::f()" },
		{ "_ZN15_INTERNAL_state1fEv", "_INTERNAL_state::f()" },
		{ "void k<_INTERNAL_0a1b2c3d_4_a_cu_9f8e7d6c::op>()", "void k<op>()" },
		{ "__nv_static_99__short", "__nv_static_99__short" },
	};
	assert_names(cases, ARRAY_SIZE(cases));
}
