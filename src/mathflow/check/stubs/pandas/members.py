"""The attributes that a `DataFrame` has, or once had. Any other attribute is one of its columns."""

_METHODS = """
    abs add add_prefix add_suffix agg aggregate align all any append apply applymap as_matrix
    asfreq asof assign astype at_time backfill between_time bfill bool boxplot clip combine
    combine_first compare convert_dtypes copy corr corrwith count cov cummax cummin cumprod cumsum
    describe diff div divide dot drop drop_duplicates droplevel dropna duplicated eq equals eval
    ewm expanding explode ffill fillna filter first first_valid_index floordiv from_arrow from_dict
    from_records ge get groupby gt head hist idxmax idxmin infer_objects info insert interpolate
    isetitem isin isna isnull items iteritems iterrows itertuples join keys kurt kurtosis last
    last_valid_index le lookup lt mad map mask max mean median melt memory_usage merge min mod mode
    mul multiply ne nlargest notna notnull nsmallest nunique pad pct_change pipe pivot pivot_table
    pop pow prod product quantile query radd rank rdiv reindex reindex_like rename rename_axis
    reorder_levels replace resample reset_index rfloordiv rmod rmul rolling round rpow rsub
    rtruediv sample select select_dtypes sem set_axis set_flags set_index shift skew sort_index
    sort_values squeeze stack std sub subtract sum swapaxes swaplevel tail take to_clipboard to_csv
    to_dict to_excel to_feather to_gbq to_hdf to_html to_iceberg to_json to_latex to_markdown
    to_numpy to_orc to_parquet to_period to_pickle to_records to_sql to_stata to_string
    to_timestamp to_xarray to_xml transform transpose truediv truncate tz_convert tz_localize
    unstack update value_counts var where xs
"""
_PROPERTIES = """
    T at attrs axes columns dtypes empty flags iat iloc index ix loc ndim plot shape size sparse
    style values
"""
METHODS = frozenset(_METHODS.split())
PROPERTIES = frozenset(_PROPERTIES.split())
# The further methods of a series that have a stub.
OF_SERIES = frozenset(["between", "to_frame", "to_list", "tolist", "unique"])
